"""The steps that a tokenizer can take before and after it merges.

Each means what its namesake in tokenizer.json means. `plain.py` and `decoding.py` spell that out.
"""

from dataclasses import dataclass, field
from typing import Literal

from keras_bpe.spec.compiled_maps import entries_of
from keras_bpe.spec.patterns import WELL_KNOWN
from keras_bpe.spec.regex import Regex, compile_regex

Behavior = Literal["Isolated", "Removed", "MergedWithPrevious", "MergedWithNext", "Contiguous"]
SPACE_MARK = "▁"  # What SentencePiece writes for a space.


@dataclass(frozen=True)
class UnicodeForm:
    form: Literal["NFC", "NFKC", "NFD", "NFKD"]


@dataclass(frozen=True)
class Lowercase:
    """Lowers each character by itself, so there is no final sigma."""


@dataclass(frozen=True)
class SpacesAroundHan:
    """Puts a space on either side of each Chinese character, as `BertNormalizer` does."""


@dataclass(frozen=True)
class CharacterMap:
    """SentencePiece's normalization rules, as SentencePiece applies them.

    Attributes:
        compiled: The map in base64.
        user_pieces: The texts that it leaves as they are.
    """

    compiled: str = field(repr=False)
    user_pieces: tuple[str, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        entries_of(self.compiled)


@dataclass(frozen=True)
class Precompiled:
    """The same rules as Hugging Face applies them, which is by grapheme clusters."""

    compiled: str = field(repr=False)

    def __post_init__(self) -> None:
        entries_of(self.compiled)


@dataclass(frozen=True)
class Strip:
    left: bool
    right: bool


@dataclass(frozen=True)
class Prepend:
    text: str


@dataclass(frozen=True)
class Replace:
    """Puts `content`, literally, in place of each match of the regex `pattern`."""

    pattern: str
    content: str

    def __post_init__(self) -> None:
        if _checked(self.pattern).shortest == 0:
            raise ValueError(
                f"Replace is not supported with {self.pattern!r:.200}, whose match can be empty."
            )


@dataclass(frozen=True)
class Split:
    """Cuts around the matches of the regex `pattern`, or with `invert`, around the gaps."""

    pattern: str
    behavior: Behavior = "Isolated"
    invert: bool = False

    def __post_init__(self) -> None:
        if self.pattern not in WELL_KNOWN:
            _checked(self.pattern)


@dataclass(frozen=True)
class ByteSplit(Split):
    """A split after ByteLevel. It sees each byte as its letter of the byte alphabet."""


@dataclass(frozen=True)
class PrefixSpace:
    """Puts a space before each piece that does not start with one."""


@dataclass(frozen=True)
class Metaspace:
    """Spells spaces as `replacement` and starts pieces with it. As a decoder, undoes that."""

    replacement: str = SPACE_MARK
    prepend_scheme: Literal["always", "first", "never"] = "always"
    split: bool = True


@dataclass(frozen=True)
class ByteLevel:
    """Decodes the byte alphabet and fuses the tokens."""


@dataclass(frozen=True)
class ByteFallback:
    """Decodes tokens like `<0x0A>`."""


@dataclass(frozen=True)
class Fuse:
    """Joins the tokens, so that later decoders see one text."""


@dataclass(frozen=True)
class WordPiece:
    """Puts a space before each token but the first, or else takes its `prefix` off."""

    prefix: str
    cleanup: bool


@dataclass(frozen=True)
class ReplaceInToken:
    old: str
    new: str


@dataclass(frozen=True)
class StripToken:
    """Removes up to `start` leading and `stop` trailing copies of the character `content`."""

    content: str
    start: int
    stop: int


TableStep = Lowercase | SpacesAroundHan | CharacterMap | Precompiled
Normalizer = UnicodeForm | TableStep | Strip | Prepend | Replace
PreTokenizer = Split | ByteSplit | PrefixSpace | Metaspace
Decoder = ByteLevel | ByteFallback | Fuse | ReplaceInToken | StripToken | Metaspace | WordPiece


def _checked(pattern: str) -> Regex:
    """Refuses a pattern at once if no engine could run it."""
    regex = compile_regex(pattern)
    _ = regex.automaton
    return regex


MARK_SPACES = Replace(" ", SPACE_MARK)  # No space is left after it.

"""The Spec: the frozen description of a tokenizer, which loaders make and engines follow."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from keras_bpe.spec import steps
from keras_bpe.spec.alphabet import unspell
from keras_bpe.spec.decoding import check_decoders
from keras_bpe.spec.growth import check_growth
from keras_bpe.spec.lazy import computed_once
from keras_bpe.spec.markers import is_prose, spelled_in
from keras_bpe.spec.model import MAX_ID, MAX_TOKEN_LENGTH, Model
from keras_bpe.spec.patterns import PATTERNS

Side = Literal["left", "right"]


@dataclass(frozen=True)
class AddedToken:
    """A token that is found in the text before it is split.

    Attributes:
        content: The text that stands for the token.
        id: Its id. `Spec.with_added_tokens` fills in a `None`.
        special: Whether `skip_special_tokens` applies to it. It is then a control token.
        lstrip: Whether it swallows the whitespace before it.
        rstrip: Whether it swallows the whitespace after it.
        single_word: Whether it is ignored where it touches a word character.
        normalized: Whether it is found after normalization, its content normalized too.
        verbatim: With `normalized`, leaves the content as it is (SentencePiece's user pieces).
    """

    content: str
    id: int | None = None
    special: bool = True
    lstrip: bool = False
    rstrip: bool = False
    single_word: bool = False
    normalized: bool = False
    verbatim: bool = False


class Slot(NamedTuple):
    """A place in a template: a token's id, or `"A"` or `"B"` for the first or second text."""

    content: int | Literal["A", "B"]
    type_id: int = 0


@dataclass(frozen=True)
class Template:
    """What `add_special_tokens` puts around one text, and around a pair."""

    single: tuple[Slot, ...] = (Slot("A"),)
    pair: tuple[Slot, ...] = (Slot("A"), Slot("B", 1))

    def __post_init__(self) -> None:
        for slots, expected in ((self.single, ["A"]), (self.pair, ["A", "B"])):
            texts = [slot.content for slot in slots if isinstance(slot.content, str)]
            if sorted(texts) != expected:
                raise ValueError(
                    f"A template that holds the sequences {texts} in place of {expected} "
                    "is not supported."
                )
            if odd := [slot.type_id for slot in slots if not 0 <= slot.type_id < 2**31]:
                raise ValueError(f"A type id is from 0 to {2**31 - 1}. Received: {odd[0]}")

    def bare(self) -> "Template":
        """The texts alone, with their type ids."""

        def texts(slots: tuple[Slot, ...]) -> tuple[Slot, ...]:
            return tuple(sorted(slot for slot in slots if isinstance(slot.content, str)))

        return Template(texts(self.single), texts(self.pair))


@dataclass(frozen=True)
class Preferences:
    """What a model's files say about its use. None of it changes how a text is split and merged.

    Attributes:
        split_special_tokens: Whether `allowed_special` is `"none"` by default.
        end_ids: The ids at which generating stops.
        other_roles: The ids of further tokens with a role, such as `"mask_token"`.
        marker_ids: Those of the tokens that the files declare to be markers.
        named_templates: The chat templates beside the default one, such as `"tool_use"`.
        model_max_length: The length of the model's context. It is only kept for saving.
        allowed_special: If there are any, the only control tokens that match by default.
        guessed_roles: Those that the files name no token for, so that templates get none either.
    """

    split_special_tokens: bool = False
    padding_side: Side = "right"
    truncation_side: Side = "right"
    end_ids: tuple[int, ...] = ()
    other_roles: Mapping[str, int] = field(default_factory=dict)
    marker_ids: tuple[int, ...] = ()
    named_templates: Mapping[str, str] = field(default_factory=dict)
    model_max_length: int | None = None
    allowed_special: tuple[str, ...] = ()
    guessed_roles: tuple[str, ...] = ()

    @property
    def ids(self) -> tuple[int, ...]:
        return (*self.end_ids, *self.other_roles.values(), *self.marker_ids)


@dataclass(frozen=True, eq=False)
class Spec:
    """A whole tokenizer. The defaults are GPT-2's. Attach added tokens by `with_added_tokens`.

    Attributes:
        decoders: `None` joins the tokens with spaces.
        trim_offsets: Whether offsets leave out a token's outer spaces. `"keep_prefix"` spares a
            single space at the start of the text, as `add_prefix_space` in a post-processor does.
        chat_template: The model's Jinja source, as inert text. Loading never renders it.
    """

    model: Model
    added_tokens: tuple[AddedToken, ...] = ()
    normalizers: tuple[steps.Normalizer, ...] = ()
    pre_tokenizers: tuple[steps.PreTokenizer, ...] = (steps.Split(PATTERNS["gpt2"]),)
    decoders: tuple[steps.Decoder, ...] | None = (steps.ByteLevel(),)
    template: Template = Template()
    trim_offsets: Literal["no", "yes", "keep_prefix"] = "no"
    start_id: int | None = None
    end_id: int | None = None
    pad_id: int | None = None
    unknown_id: int | None = None
    chat_template: str | None = None
    preferences: Preferences = Preferences()

    def __post_init__(self) -> None:
        check_decoders(self.decoders, self.model.end_of_word_suffix)
        check_growth([*self.normalizers, *self.pre_tokenizers])
        self._check_byte_splits()
        self._check_first_prefix()
        slots = (slot.content for slot in self.template.single + self.template.pair)
        named = (self.start_id, self.end_id, self.pad_id, self.unknown_id, self.model.unknown_id)
        for id in (*named, *slots, *self.preferences.ids):
            if isinstance(id, int) and not (0 <= id < len(self.tokens) and self.tokens[id]):
                raise ValueError(f"The id {id} is named as a special token, but no token has it.")

    @computed_once
    def tokens(self) -> tuple[str, ...]:
        """Each id's spelling, added tokens included. An unused id has `""`."""
        size = max(len(self.model.tokens), max(self.added_ids, default=0) + 1)
        tokens = [*self.model.tokens, *[""] * (size - len(self.model.tokens))]
        for id, token in zip(self.added_ids, self.added_tokens, strict=True):
            tokens[id] = token.content
        return tuple(tokens)

    @computed_once
    def added_ids(self) -> tuple[int, ...]:
        return tuple(token.id for token in self.added_tokens if token.id is not None)

    @computed_once
    def special_ids(self) -> dict[str, int]:
        pairs = zip(self.added_tokens, self.added_ids, strict=True)
        return {token.content: id for token, id in pairs if token.special}

    @property
    def role_ids(self) -> dict[str, int]:
        """By the names that configs and chat templates use, such as `"eos_token"`."""
        ids = {"bos": self.start_id, "eos": self.end_id, "unk": self.unknown_id, "pad": self.pad_id}
        own = {f"{name}_token": id for name, id in ids.items() if id is not None}
        return own | dict(self.preferences.other_roles)

    @computed_once
    def marker_ids(self) -> dict[str, int]:
        """The added tokens that the chat templates write, by their spelling or by their role."""
        sources = filter(None, (self.chat_template, *self.preferences.named_templates.values()))
        ids, spelled = set(self.preferences.marker_ids), set()
        for source in sources:
            ids.update(id for role, id in self.role_ids.items() if role in source)
            spelled |= spelled_in(source, self.literal_tokens)
        # A word that was added for ordinary text may happen to be in a template's system prompt.
        words = {it.content for it in self.added_tokens if it.normalized and not it.special}
        spelled -= {word for word in words & spelled if is_prose(word)}
        return {
            token.content: id
            for token, id in zip(self.added_tokens, self.added_ids, strict=True)
            if (id in ids or token.content in spelled) and token.content in self.literal_tokens
        }

    @computed_once
    def control_ids(self) -> dict[str, int]:
        """The tokens that obey `allowed_special`: the special ones, and the markers."""
        return self.special_ids | self.marker_ids

    @computed_once
    def ids(self) -> dict[str, int]:
        contents = (token.content for token in self.added_tokens)
        return self.model.ids | dict(zip(contents, self.added_ids, strict=True))

    @computed_once
    def literal_tokens(self) -> frozenset[str]:
        """The added tokens that decode as written. The others share their id with ordinary text."""
        contents = (token.content for token in self.added_tokens)
        return frozenset(text for text in contents if not self.model.spells_other_bytes(text))

    def with_added_tokens(self, tokens: Iterable[AddedToken]) -> "Spec":
        """Returns a Spec that also has `tokens`. No id moves.

        Known content keeps its id and takes the new flags. New content gets the id that it asks
        for, or else the next after the largest. No merge gives a special token afterwards.
        """
        added = {token.content: token for token in self.added_tokens}
        ids = dict(zip(added, self.added_ids, strict=True))
        owners = dict(zip(self.added_ids, added, strict=True))
        size = len(self.tokens)
        for token in tokens:
            wanted = size if token.id is None else token.id
            id = ids.setdefault(token.content, self.model.ids.get(token.content, wanted))
            owner = owners.get(id) or (0 <= id < len(self.tokens) and self.tokens[id])
            _check_added_token(token.content, id, owner or token.content)
            if token.special and self.model.spells_other_bytes(token.content):
                raise ValueError(
                    f"{token.content!r} cannot be a special token: it is how this vocabulary "
                    f"spells the bytes {unspell(token.content)!r} of ordinary text. Choose "
                    f"another, such as '<{token.content}>'."
                )
            owners[id], size = token.content, max(size, id + 1)
            added[token.content] = token if token.id == id else replace(token, id=id)
        specials = [ids[content] for content, token in added.items() if token.special]
        model = self.model.without_merges_into(specials)
        return replace(self, model=model, added_tokens=tuple(added.values()))

    def with_specials(self, tokens: Iterable[str]) -> "Spec":
        """Makes `tokens` special. One that is added already keeps its other flags."""
        added = {token.content: token for token in self.added_tokens}
        new = [
            replace(added.get(token, AddedToken(token)), special=True)
            for token in tokens
            if token not in self.special_ids
        ]
        return self.with_added_tokens(new) if new else self

    def without_merges_into_markers(self) -> "Spec":
        """Returns a Spec in which plain text cannot give a marker: this one, if that is so here."""
        model = self.model.without_merges_into(self.marker_ids.values())
        return self if model is self.model else replace(self, model=model)

    def within_a_text(self) -> "Spec":
        """Returns a Spec that puts no space or mark before a text, as for a part of one."""
        splits = (
            replace(step, prepend_scheme="never") if isinstance(step, steps.Metaspace) else step
            for step in self.pre_tokenizers
            if not isinstance(step, steps.PrefixSpace)
        )
        normalizers = (step for step in self.normalizers if not isinstance(step, steps.Prepend))
        return replace(self, normalizers=tuple(normalizers), pre_tokenizers=tuple(splits))

    def _check_byte_splits(self) -> None:
        on_bytes = [isinstance(step, steps.ByteSplit) for step in self.pre_tokenizers]
        if any(on_bytes) and (on_bytes != sorted(on_bytes) or not self.model.byte_level):
            raise ValueError("Only splits are supported after the pre-tokenizer ByteLevel.")

    def _check_first_prefix(self) -> None:
        # "first" means offset 0 of the original text, which only these steps are sure to keep.
        keep_start = steps.UnicodeForm | steps.Lowercase
        for index, step in enumerate(self.pre_tokenizers):
            if isinstance(step, steps.Metaspace) and step.prepend_scheme == "first":
                earlier = (*self.normalizers, *self.pre_tokenizers[:index])
                for other in earlier:
                    if not isinstance(other, keep_start):
                        raise ValueError(
                            'Metaspace with prepend_scheme "first" is not supported after '
                            f"{type(other).__name__}."
                        )


def _check_added_token(content: str, id: int, owner: str) -> None:
    if not 0 < len(content) <= MAX_TOKEN_LENGTH:
        raise ValueError(
            f"An added token has 1 to {MAX_TOKEN_LENGTH} characters. Received: {content!r:.60}"
        )
    if not 0 <= id <= MAX_ID:
        raise ValueError(f"An id is an integer from 0 to {MAX_ID}. {content!r} has {id}.")
    if owner != content:
        raise ValueError(
            f"The tokens {owner!r} and {content!r} have the same id, {id}. "
            "Give each token an id of its own."
        )

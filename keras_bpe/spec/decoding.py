"""Reduces a chain of decoders to what each token decodes to."""

import re
from collections.abc import Container, Sequence
from dataclasses import replace
from typing import NamedTuple, assert_never

from keras_bpe.spec import steps
from keras_bpe.spec.alphabet import FALLBACK_TOKENS, unspell

_FALLBACK_BYTES = {token.encode(): bytes([byte]) for byte, token in enumerate(FALLBACK_TOKENS)}

ALL = 2**31 - 1  # As a count of characters to strip.

# Steps on single tokens, then one that makes bytes, then a few on the whole text.
_SUPPORTED_ORDER = re.compile(
    r"((ReplaceInToken|StripToken|Metaspace|WordPiece) )*(ByteFallback )?"
    r"((ByteLevel (ReplaceInToken )?|Fuse )(Fuse )?(StripToken )?)?"
)
# What WordPiece's `cleanup` replaces in each token, in this order.
_CLEANUPS = {
    **{f" {mark}": mark for mark in ".?!,"},
    " ' ": "'",
    " n't": "n't",
    " 'm": "'m",
    " do not": " don't",
    **{f" {contraction}": contraction for contraction in ("'s", "'ve", "'re")},
}


class TextStrip(NamedTuple):
    """What is stripped off the text as a whole, beyond what its first token loses by itself.

    Attributes:
        all_leading: Tokens count as the first one for as long as they come to nothing.
        trailing: One such byte is dropped from the end, unless this is empty.
    """

    all_leading: bool = False
    trailing: bytes = b""


def text_strip(decoders: Sequence[steps.Decoder] | None) -> TextStrip:
    match decoders:
        case [*earlier, steps.StripToken(content, start, stop)] if _fuse(earlier):
            return TextStrip(start == ALL, content.encode() * min(stop, 1))
    return TextStrip()


def spaces_for(suffix: str) -> tuple[steps.Decoder, ...]:
    """The decoders that turn each word's suffix into a space, but the last one's into nothing."""
    return steps.ReplaceInToken(suffix, " "), steps.Fuse(), steps.StripToken(" ", start=0, stop=1)


def check_decoders(decoders: Sequence[steps.Decoder] | None, suffix: str) -> None:
    """`suffix` is the model's `end_of_word_suffix`."""
    decoders = decoders or ()
    names = "".join(f"{type(step).__name__} " for step in decoders)
    if not _SUPPORTED_ORDER.fullmatch(names) or "ByteFallback ByteLevel" in names:
        raise ValueError(f"Decoders in the order {', '.join(names.split())} are not supported.")
    for index, step in enumerate(decoders):
        match step:
            case steps.ReplaceInToken(old) if _fuse(decoders[:index]) and old != suffix:
                raise ValueError(
                    "Decoders in the order ByteLevel, Replace are supported only for the model's "
                    f"end_of_word_suffix. Received: {old!r:.60}"
                )
            case steps.StripToken(content, start, stop) if _fuse(decoders[:index]):
                strips_end = (start, stop) == (0, 1) and "ByteFallback" not in names
                if not (content.isascii() and (strips_end or (start in (0, 1, ALL) and not stop))):
                    raise ValueError(
                        "A Strip decoder on the whole text is supported for one ASCII character "
                        f"at either end. Received: content={content!r}, start={start}, stop={stop}"
                    )


def decode_tokens(
    tokens: Sequence[str],
    decoders: Sequence[steps.Decoder] | None,
    added: Container[str],
    first: bool,
) -> list[bytes]:
    """Returns each token's bytes: where it is the `first` of a text, or anywhere else."""
    if decoders is None:
        return [(token if first else f" {token}").encode() for token in tokens]
    decoded = [token.encode() for token in tokens]
    fused = False
    for step in decoders:
        match step:
            case steps.ByteLevel():
                # Added tokens are plain text, not spelled in the byte alphabet.
                texts = map(bytes.decode, decoded)
                decoded = [(text not in added and unspell(text)) or text.encode() for text in texts]
            case steps.ByteFallback():
                decoded = list(map(_FALLBACK_BYTES.get, decoded, decoded))
            case steps.ReplaceInToken(old, new):
                decoded = _replace(decoded, old, new)
            case steps.Metaspace(replacement, prepend_scheme):
                drops_prefix = first and prepend_scheme != "never"
                decoded = _replace(decoded, replacement, "" if drops_prefix else " ")
            case steps.StripToken():
                if first or not fused:  # For the end of the whole text, see `text_strip`.
                    own = replace(step, stop=0) if fused else step
                    decoded = [_strip(token, own) for token in decoded]
            case steps.WordPiece():
                decoded = [_word_piece(token.decode(), step, first).encode() for token in decoded]
            case steps.Fuse():
                pass
            case _:
                assert_never(step)
        fused |= _fuse([step])
    return decoded


def treats_first_alike(decoders: Sequence[steps.Decoder] | None) -> bool:
    """Whether `decode_tokens` gives the same with `first` as without."""
    alike = steps.ByteLevel | steps.ByteFallback | steps.ReplaceInToken | steps.Fuse
    return decoders is not None and all(isinstance(step, alike) for step in decoders)


def _fuse(decoders: Sequence[steps.Decoder]) -> bool:
    return any(isinstance(step, steps.ByteLevel | steps.Fuse) for step in decoders)


def _word_piece(token: str, step: steps.WordPiece, first: bool) -> str:
    if not first:
        token = token.removeprefix(step.prefix) if token.startswith(step.prefix) else f" {token}"
    for dirty, clean in _CLEANUPS.items() if step.cleanup else ():
        token = token.replace(dirty, clean)
    return token


def _replace(tokens: list[bytes], old: str, new: str) -> list[bytes]:
    old_bytes, new_bytes = old.encode(), new.encode()
    return [token.replace(old_bytes, new_bytes) for token in tokens]


def _strip(token: bytes, step: steps.StripToken) -> bytes:
    content = step.content.encode()
    for _ in range(min(step.start, len(token))):
        token = token.removeprefix(content)
    for _ in range(min(step.stop, len(token))):
        token = token.removesuffix(content)
    return token

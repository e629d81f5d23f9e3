"""Reduces a chain of decoders to what each token decodes to."""

import re
from collections.abc import Container, Sequence
from typing import assert_never

from keras_bpe.spec import steps
from keras_bpe.spec.alphabet import FALLBACK_TOKENS, unspell

_FALLBACK_BYTES = {token: bytes([byte]) for byte, token in enumerate(FALLBACK_TOKENS)}

# Steps on single tokens, then one that makes bytes, then at most one leading character stripped.
_SUPPORTED_ORDER = re.compile(
    r"((ReplaceInToken|StripToken|Metaspace) )*"
    r"(ByteFallback )?((ByteLevel|Fuse) (Fuse )?(StripToken )?)?"
)


def check_decoders(decoders: Sequence[steps.Decoder] | None) -> None:
    names = "".join(f"{type(step).__name__} " for step in decoders or ())
    if not _SUPPORTED_ORDER.fullmatch(names) or "ByteFallback ByteLevel" in names:
        raise ValueError(f"Decoders in the order {', '.join(names.split())} are not supported.")
    match decoders:
        case [*_, steps.Fuse() | steps.ByteLevel(), steps.StripToken(content, start, stop)]:
            if start > 1 or stop or not content.isascii():
                raise ValueError(
                    "A Strip decoder on the whole text is supported for one leading ASCII "
                    f"character only. Received: content={content!r}, start={start}, stop={stop}"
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
                decoded = [_FALLBACK_BYTES.get(token.decode(), token) for token in decoded]
            case steps.ReplaceInToken(old, new):
                decoded = _replace(decoded, old, new)
            case steps.Metaspace(replacement, prepend_scheme):
                drops_prefix = first and prepend_scheme != "never"
                decoded = _replace(decoded, replacement, "" if drops_prefix else " ")
            case steps.StripToken():
                if first or not fused:
                    decoded = [_strip(token, step) for token in decoded]
            case steps.Fuse():
                pass
            case _:
                assert_never(step)
        fused |= isinstance(step, steps.ByteLevel | steps.Fuse)
    return decoded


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

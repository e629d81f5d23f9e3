"""How tokens are spelled: GPT-2's printable alphabet for bytes, and `<0xNN>` fallback tokens."""

from collections.abc import Sequence

import numpy as np

from keras_bpe.spec.ragged import Ragged

_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_MOVED = sorted(set(range(256)) - set(_PRINTABLE))

BYTE_LETTERS = "".join(
    chr(byte if byte in _PRINTABLE else 0x100 + _MOVED.index(byte)) for byte in range(256)
)
BYTE_POINTS = np.array(list(map(ord, BYTE_LETTERS)))
FALLBACK_TOKENS = tuple(f"<0x{byte:02X}>" for byte in range(256))

_BYTE_OF_LETTER = {letter: byte for byte, letter in enumerate(BYTE_LETTERS)}


def spell(data: bytes) -> str:
    """Writes bytes in the byte alphabet: `b" a"` is `"Ġa"`."""
    return data.decode("latin-1").translate(BYTE_LETTERS)


def unspell(token: str) -> bytes | None:
    """Undoes `spell`, or returns `None` for a token with a letter outside the alphabet."""
    try:
        return bytes(map(_BYTE_OF_LETTER.__getitem__, token))
    except KeyError:
        return None


def code_points(tokens: Sequence[str]) -> Ragged:
    values = np.frombuffer("".join(tokens).encode("utf-32-le"), np.int32)
    return Ragged.from_lengths(values, np.fromiter(map(len, tokens), np.int32, len(tokens)))

"""What `explain` returns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rich.cells import cell_len

_HEADER = ("piece", "placeholder", "token", "id")
_WIDEST_COLUMN = 40  # A longer cell pushes only its own line out.


class Piece(NamedTuple):
    text: bytes
    placeholder: str | None
    tokens: list[str]
    ids: list[int]


@dataclass(frozen=True, repr=False)
class Explanation:
    """The pieces of a text, in order. It prints as a table with one line for each token."""

    pieces: tuple[Piece, ...]

    @classmethod
    def of(
        cls, pieces: Iterable[tuple[bytes, str | None, list[int]]], tokens: Sequence[str]
    ) -> "Explanation":
        return cls(
            tuple(Piece(text, name, [tokens[id] for id in ids], ids) for text, name, ids in pieces)
        )

    def __repr__(self) -> str:
        lines = [_HEADER]
        for piece in self.pieces:
            left = _quoted(piece.text), piece.placeholder or ""
            tokens = [(_visible(t), str(id)) for t, id in zip(piece.tokens, piece.ids, strict=True)]
            for right in tokens or [("", "")]:
                lines.append((*left, *right))
                left = "", ""
        widths = [
            min(_WIDEST_COLUMN, max(map(cell_len, column))) for column in zip(*lines, strict=True)
        ]
        return "\n".join(_line(cells, widths) for cells in lines)


def _line(cells: Sequence[str], widths: Sequence[int]) -> str:
    padded = (
        cell + " " * (width - cell_len(cell)) for cell, width in zip(cells, widths, strict=True)
    )
    return "  ".join(padded).rstrip()


def _quoted(text: bytes) -> str:
    try:
        return repr(text.decode())
    except UnicodeDecodeError:
        return repr(text)


def _visible(token: str) -> str:
    return token if token.isprintable() and token == token.strip() else repr(token)

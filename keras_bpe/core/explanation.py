"""What `explain` returns."""

import html
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import NamedTuple

from keras_bpe.engines.interface import Piece
from keras_bpe.spec.tables import Tables

_HEADER = ("piece", "placeholder", "token", "id")
_WIDEST_COLUMN = 40  # A longer cell pushes only its own line out.

# Translucent colours under the page's own text colour suit light and dark themes alike.
_HUES = (210, 40, 140, 320, 265)
_TEXT_STYLE = "display:flex;flex-wrap:wrap;gap:6px 10px;font-family:monospace;white-space:pre-wrap"
_PIECE_STYLE = "display:flex;flex-wrap:wrap;gap:6px 1px;max-width:100%"
_TOKEN_STYLE = "padding:2px 4px;border-radius:3px;text-align:center;overflow-wrap:anywhere"
_ADDED_STYLE = "outline:1px solid;outline-offset:-1px;font-weight:bold"
_ID_STYLE = "display:block;font-size:75%;font-weight:normal;opacity:0.8"


class ShownPiece(NamedTuple):
    text: bytes
    placeholder: str | None
    tokens: list[str]
    ids: list[int]


@dataclass(frozen=True, repr=False)
class Explanation:
    """The pieces of a text, in order. It prints as a table with one line for each token.

    A notebook shows it as coloured tokens over their ids, with a gap between pieces.
    """

    pieces: tuple[ShownPiece, ...]

    @classmethod
    def of(cls, pieces: Iterable[Piece], tables: Tables) -> "Explanation":
        def shown(piece: Piece) -> ShownPiece:
            placeholder = tables.placeholders[piece.ids[0]] if piece.is_added else None
            tokens = [tables.spec.tokens[id] for id in piece.ids]
            return ShownPiece(piece.text, placeholder, tokens, piece.ids)

        return cls(tuple(map(shown, pieces)))

    def __repr__(self) -> str:
        lines = [_HEADER]
        for piece in self.pieces:
            left = _quoted(piece.text), piece.placeholder or ""
            tokens = [(_visible(t), str(id)) for t, id in zip(piece.tokens, piece.ids, strict=True)]
            for right in tokens or [("", "")]:
                lines.append((*left, *right))
                left = "", ""
        widths = [
            min(_WIDEST_COLUMN, max(map(_width, column))) for column in zip(*lines, strict=True)
        ]
        return "\n".join(_line(cells, widths) for cells in lines)

    def _repr_html_(self) -> str:
        hues = cycle(_HUES)
        pieces = "".join(_piece_html(piece, hues) for piece in self.pieces)
        # The classes keep MathJax from reading tokens as formulas.
        return f'<div class="tex2jax_ignore mathjax_ignore" style="{_TEXT_STYLE}">{pieces}</div>'


def _piece_html(piece: ShownPiece, hues: Iterator[int]) -> str:
    style = f"{_TOKEN_STYLE};{_ADDED_STYLE}" if piece.placeholder else _TOKEN_STYLE
    tokens = "".join(
        f'<span style="{style};background:hsla({next(hues)},85%,55%,0.3)">'
        f'<bdi>{html.escape(_visible(token))}</bdi><span style="{_ID_STYLE}">{id}</span></span>'
        for token, id in zip(piece.tokens, piece.ids, strict=True)
    )
    title = html.escape(f"{_quoted(piece.text)} {piece.placeholder or ''}".rstrip())
    return f'<span title="{title}" style="{_PIECE_STYLE}">{tokens}</span>'


def _line(cells: Sequence[str], widths: Sequence[int]) -> str:
    padded = (
        cell + " " * (width - _width(cell)) for cell, width in zip(cells, widths, strict=True)
    )
    return "  ".join(padded).rstrip()


def _width(text: str) -> int:
    from rich.cells import cell_len  # It is slow to import, and only this needs it.

    return cell_len(text)


def _quoted(text: bytes) -> str:
    try:
        return repr(text.decode())
    except UnicodeDecodeError:
        return repr(text)


def _visible(token: str) -> str:
    return token if token.isprintable() and token == token.strip() else repr(token)

"""A batch as rows of characters, which each stage cuts further or rewrites."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from keras import ops

from keras_bpe.engines.device import arrays
from keras_bpe.engines.device.arrays import Tensor
from keras_bpe.engines.device.lookups import PointTable
from keras_bpe.spec.characters import CODE_POINTS
from keras_bpe.spec.model import MAX_TOKEN_LENGTH, Model

NOTHING = -1


@dataclass(frozen=True)
class Text:
    """Each position holds a character, a placeholder or nothing. A segment has no gaps.

    The rows are always wide enough for the symbols that their characters will become.

    Attributes:
        points: The code point of each character, and `NOTHING` elsewhere.
        first: The mask of positions that do not go on with a segment.
        tokens: The id of each placeholder, and `NOTHING` elsewhere.
        spare: How many positions are sure to be free between two segments.
    """

    points: Tensor
    first: Tensor
    tokens: Tensor
    spare: int = MAX_TOKEN_LENGTH

    @classmethod
    def from_points(cls, points: Tensor) -> "Text":
        text = cls(points, arrays.positions(points) == 0, ops.full_like(points, NOTHING))
        return text.without(points < 0)

    @property
    def width(self) -> int:
        return self.points.shape[1]

    @property
    def plain(self) -> Tensor:
        return self.points >= 0

    @property
    def used(self) -> Tensor:
        return self.plain | (self.tokens >= 0)

    def cut(self, before: Tensor) -> "Text":
        return replace(self, first=self.first | before)

    def without(self, gone: Tensor) -> "Text":
        """Removes the characters of a mask. That ends a segment."""
        first = self.first | gone | arrays.shift(gone, 1)
        return replace(self, points=ops.where(gone, NOTHING, self.points), first=first)

    def with_placeholders(self, starts: Tensor, ids: Tensor, gone: Tensor) -> "Text":
        """Puts `ids` at the mask `starts`, in place of the characters of `gone`."""
        return replace(self.without(gone), tokens=ops.where(starts, ids, self.tokens))

    def substituted(self, where: Tensor, character: str, model: Model) -> "Text":
        """Puts `character` in place of each character of a mask."""
        points = ops.where(where & self.plain, ord(character), self.points)
        extra = (_most_symbols(character, model) - 1) * self.width
        if not extra:
            return replace(self, points=points)
        points, tokens = (arrays.widen(rows, extra, NOTHING) for rows in (points, self.tokens))
        return Text(points, arrays.widen(self.first, extra, True), tokens, self.spare)

    def prefixed(self, where: Tensor, prefix: str, model: Model) -> "Text":
        """Puts `prefix` before each segment whose first character is in a mask."""
        cost = _most_symbols(prefix, model)
        width = self.width + (cost if cost <= self.spare else cost * self.width)
        added = arrays.integers(where & self.first & self.plain) * len(prefix)
        text, copies = self.repeated(added, len(prefix), width)
        # A character has one copy for each of the prefix, and a last one for itself.
        is_new = arrays.shift(copies, -1) > 0
        inserted = arrays.look_up(ops.convert_to_tensor(list(map(ord, prefix)), "int32"), copies)
        points = ops.where(is_new, inserted, text.points)
        return replace(text, points=points, spare=max(0, self.spare - cost))

    def lowered(self, differences: PointTable) -> "Text":
        """Lowers each character. Two bytes can become three, and `İ` becomes `i` and a dot."""
        added = arrays.integers(self.points == ord("İ"))
        text, copies = self.repeated(added, 1, self.width + self.width // 2)
        points = text.points + differences.read(ops.maximum(text.points, 0))
        points = ops.where(text.plain & (copies > 0), ord("\N{COMBINING DOT ABOVE}"), points)
        return replace(text, points=points)

    def repeated(self, added: Tensor, most: int, width: int) -> tuple["Text", Tensor]:
        """With up to `most` more of each character, and no gaps. Also tells which copy each is."""
        # All of a position travels as one number: the character or the token, and `first`.
        contents = ops.where(self.plain, self.points, CODE_POINTS + self.tokens)
        numbers = 2 * (contents + 1) + arrays.integers(~self.first)
        numbers, copies = arrays.repeat(
            numbers, arrays.integers(self.used) + added, 1 + most, width
        )
        contents = ops.right_shift(numbers, 1) - 1
        points = ops.where(contents < CODE_POINTS, contents, NOTHING)
        tokens = ops.maximum(contents - CODE_POINTS, NOTHING)
        return Text(points, ~arrays.has_bit(numbers, 0) & (copies == 0), tokens, self.spare), copies

    def only_if(self, wanted: Tensor, change: Callable[["Text"], "Text"]) -> "Text":
        """See `arrays.only_if`. The change keeps the width."""

        def rows(text: Text) -> tuple[Tensor, ...]:
            return text.points, text.first, text.tokens

        points, first, tokens = arrays.only_if(wanted, lambda: rows(change(self)), *rows(self))
        return Text(points, first, tokens, self.spare)


def _most_symbols(text: str, model: Model) -> int:
    whole = () if model.byte_level else model.ids
    return sum(1 if character in whole else len(character.encode()) for character in text)

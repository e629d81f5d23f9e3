"""Operations on `[batch, width]` arrays. None looks across rows, so a batch can be sharded.

The engine keeps to what XLA, PyTorch, LiteRT's builtin ops and ONNX all compute alike:

- Indexes are always in range, and only numbers from 0 up are divided.
- Sums and products wrap around at 32 bits.
- `&` and `|` are for masks. LiteRT lacks them for integers, which have `bit_field` instead.
- No scatter counts on what happens at equal indexes, where most add and ONNX overwrites.
- No branch stands beside a loop within another loop, for which ONNX's converter loses the shapes.
- There are no segment reductions, since PyTorch's go through floats.

Shifts are preferred to gathers and scatters, which cost more. On a GPU, each test of a loop or a
branch waits for the host, so what takes a known, small number of steps is written out. A constant
table is a NumPy array, since Keras would go through a list item by item, on PyTorch in each call.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from keras import backend, ops

Tensor = Any  # The backend's array: int32 or bool.


def integers(mask: Tensor) -> Tensor:
    return ops.cast(mask, "int32")


def positions(like: Tensor) -> Tensor:
    return ops.zeros_like(like, "int32") + ops.arange(like.shape[1], dtype="int32")


def running_total(values: Tensor) -> Tensor:
    return ops.cumsum(integers(values), axis=1, dtype="int32")


def shift(rows: Tensor, step: int, fill: int = 0) -> Tensor:
    """Returns `out`, where `out[i] = rows[i - step]`, or `fill` beyond the row."""
    if not (size := min(abs(step), rows.shape[1])):
        return rows
    filler = ops.full_like(rows[:, :size], fill)
    parts = [filler, rows[:, :-size]] if step > 0 else [rows[:, size:], filler]
    return ops.concatenate(parts, axis=1)


def slide(rows: Tensor, step: Tensor) -> Tensor:
    """As `shift`, by a scalar tensor, and filling with zeros."""
    batch, width = ops.shape(rows)[0], rows.shape[1]
    start = width - ops.clip(step, -width, width)
    padded = ops.pad(rows, [(0, 0), (width, width)])
    first_row = ops.zeros_like(start)  # JAX wants both indices to be of one type.
    slid = ops.slice(padded, [first_row, start], [batch, width])
    return ops.reshape(slid, (batch, width))  # Or TensorFlow would not know the width.


def widen(rows: Tensor, extra: int, fill: int) -> Tensor:
    filler = ops.full_like(rows[:, :1], fill)
    return ops.concatenate([rows, ops.tile(filler, (1, extra))], axis=1)


def bit_field(values: Tensor, lowest: int, count: int) -> Tensor:
    """The number in `count` bits, from bit `lowest` up: `values >> lowest & (2**count - 1)`."""
    shifted = ops.right_shift(values, lowest) if lowest else values
    return shifted - ops.right_shift(shifted, count) * 2**count


def has_bit(values: Tensor, bit: int) -> Tensor:
    return bit_field(values, bit, 1) > 0


def take(rows: Tensor, at: Tensor) -> Tensor:
    """Each row's values at its own indexes, which are clipped to the row."""
    if backend.backend() == "jax":
        return ops.vectorized_map(lambda row: look_up(*row), (rows, at))
    return ops.take_along_axis(rows, ops.clip(at, 0, rows.shape[1] - 1), axis=1)


def look_up(table: Tensor, at: Tensor) -> Tensor:
    """A table's entries at indexes that are clipped to it."""
    at = ops.clip(at, 0, table.shape[0] - 1)
    # JAX's `take` checks the indexes again at each use of the result, which XLA cannot vectorize.
    return table[at] if backend.backend() == "jax" else ops.take(table, at, axis=0)


def place(values: Tensor, at: Tensor, wanted: Tensor, width: int) -> Tensor:
    """Rows of zeros with the `wanted` values put at `at`, unless that is outside the row.

    Where several meet, the result is one of them or their sum.
    """
    # Each of the others has a spare column, since on a GPU writes to one place wait in line.
    at = ops.where(wanted & (at >= 0) & (at < width), at, width + positions(at))
    room = width + at.shape[1]
    if backend.backend() == "jax":
        # Only in this form does XLA see that the rows of a sharded batch stay on their devices.
        # The other backends cannot map a scatter over rows.
        arguments = at[..., None], values
        return ops.vectorized_map(lambda row: ops.scatter(*row, (room,)), arguments)[:, :width]
    batch = ops.shape(at)[0]
    rows = ops.zeros_like(at) + ops.arange(batch, dtype="int32")[:, None]
    return ops.scatter(ops.stack([rows, at], 2), values, (batch, room))[:, :width]


def mark(at: Tensor, wanted: Tensor) -> Tensor:
    """The mask of the positions that `at` names where it is `wanted`."""
    return place(ops.ones_like(at), at, wanted, at.shape[1]) > 0


def recent_maximum(values: Tensor, count: int, step: int = 1) -> Tensor:
    """The largest of the last `count` or more values up to each position. Values are 0 or more.

    They lie `step` apart, and with a negative one they are the next values. The span doubles each
    time. Padding once, and then slicing, takes XLA a third of the time that shifts do.
    """
    doublings = (min(count, -(-values.shape[1] // abs(step))) - 1).bit_length()
    distances = [abs(step) << doubling for doubling in range(doublings)]
    if distances:
        values = ops.pad(values, [(0, 0), (sum(distances), 0) if step > 0 else (0, sum(distances))])
    for distance in reversed(distances):  # The largest first, so that the padding is soon gone.
        values = ops.maximum(values[:, distance:], values[:, :-distance])
    return values


class RangeMinima:
    """The least value in any stretch of a row, of up to `longest` values.

    It keeps the minima of all stretches of 1, 2, 4... values. Two of those cover any other.
    """

    def __init__(self, values: Tensor, longest: int, fill: int) -> None:
        self._width, levels = values.shape[1], [widen(values, longest, fill)]
        for size in (1 << level for level in range(longest.bit_length() - 1)):
            levels.append(ops.minimum(levels[-1][:, size:], levels[-1][:, :-size]))
        self._minima = ops.concatenate([level[:, : self._width] for level in levels], axis=1)
        self._levels = np.log2(np.arange(longest + 1).clip(1)).astype(np.int32)

    def of(self, starts: Tensor, lengths: Tensor) -> Tensor:
        """A length of 0 gives any value."""
        level = look_up(ops.convert_to_tensor(self._levels), lengths)
        first = level * self._width + starts
        size = ops.right_shift(ops.full_like(level, 2**30), 30 - level)  # It is `2**level`.
        second = first + lengths - size
        return ops.minimum(take(self._minima, first), take(self._minima, second))


def spanned(starts: Tensor, ends: Tensor, longest: int) -> Tensor:
    """The mask of positions that lie after one of the mask `starts`, and before its end."""
    return shift(recent_maximum(ops.where(starts, ends, 0), longest), 1) > positions(starts)


def repeat(values: Tensor, counts: Tensor, most: int, width: int) -> tuple[Tensor, Tensor]:
    """Lays out `counts[i]` copies of each value, from the left. No count is over `most`.

    The values are above 0. Returns the rows, which end in zeros, and which copy each value is:

        values   7 8 9      rows     7 7 9 0
        counts   2 0 1      copies   0 1 0 0
    """
    counts = integers(counts)
    ends = running_total(counts)
    placed = place(values, ends - counts, counts > 0, width)
    if most == 1:
        return placed, ops.zeros_like(placed)
    at = positions(placed)
    first_copies = recent_maximum(ops.where((placed > 0) | (at >= ends[:, -1:]), at, 0), most)
    return take(placed, first_copies), at - first_copies


def only_if(wanted: Tensor, step: Callable[[], tuple[Tensor, ...]], *otherwise: Tensor) -> Any:
    """Returns `step()` if any of the mask `wanted` is set.

    It also ends what XLA fuses. XLA computes a cheap array again for each use, and over several
    stages that can cost a hundred times what storing the array does.
    """
    return ops.cond(ops.any(wanted), lambda: tuple(step()), lambda: otherwise)


def loop(step: Callable[..., tuple[Tensor, ...]], pending: Tensor, *state: Tensor) -> Any:
    """Runs `pending, *state = step(*state)` while any of the mask `pending` is set."""

    def body(_: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        pending, *rest = step(*state)
        return ops.any(pending), *rest

    return ops.while_loop(lambda going, *_: going, body, (ops.any(pending), *state))[1:]


def scan(step: Callable[[Tensor, Tensor], Tensor], rows: Tensor) -> Tensor:
    """Returns `out`, where `out[:, i] = step(out[:, i - 1], rows[:, i])`, starting from zeros."""
    columns = ops.transpose(rows)
    start = ops.zeros_like(columns[0])
    if backend.backend() != "tensorflow":
        return ops.transpose(ops.scan(lambda *args: (step(*args),) * 2, start, columns)[1])

    # There `ops.scan` gathers its results in a list, which LiteRT and ONNX cannot convert.
    def overwrite(index: Tensor, previous: Tensor, columns: Tensor) -> tuple[Tensor, ...]:
        column = step(previous, look_up(columns, index))
        at = ops.reshape(index, (1, 1))
        return index + 1, column, ops.scatter_update(columns, at, column[None])

    state = ops.zeros((), "int32"), start, columns
    done = ops.while_loop(lambda index, *_: index < rows.shape[1], overwrite, state)
    return ops.transpose(done[2])


def chain_starts(linked: Tensor, step: int, longest: int) -> Tensor:
    """Where one gets by going `step` back from each position for as long as it is `linked`.

    No chain has over `longest` positions, and none leads out of the row.
    """
    starts = recent_maximum(ops.where(linked, 0, _along(linked, step)), longest, step)
    return starts if step > 0 else linked.shape[1] - 1 - starts


def spread(seeds: Tensor, linked: Tensor, step: int, longest: int | None = None) -> Tensor:
    """Returns `out`, where `out[i] = seeds[i] | (linked[i] & out[i - step])`.

    The nearest position that is a seed, or not linked, decides. Its number is odd for a seed. A
    seed need not reach more than `longest` positions.
    """
    deciding = ops.where(seeds | ~linked, 2 * _along(seeds, step) + integers(seeds), 0)
    return has_bit(recent_maximum(deciding, longest or seeds.shape[1], step), 0)


def parity(marks: Tensor, linked: Tensor) -> Tensor:
    """Returns `out`, where `out[i] = marks[i] ^ (linked[i] & out[i - 1])`."""
    totals = running_total(marks)
    before_chain = recent_maximum(ops.where(linked, 0, totals - integers(marks)), marks.shape[1])
    return has_bit(totals - before_chain, 0)


def _along(like: Tensor, step: int) -> Tensor:
    """Positions that grow in the direction of `step`."""
    return positions(like) if step > 0 else like.shape[1] - 1 - positions(like)

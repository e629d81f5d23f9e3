"""Operations on `[batch, width]` arrays. None looks across rows, so a batch can be sharded.

Indexes are always in range, since the backends differ on those that are not. Segment reductions
are avoided, since PyTorch's go through floats.
"""

from collections.abc import Callable
from typing import Any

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
    size = min(abs(step), rows.shape[1])
    filler = ops.full_like(rows[:, :size], fill)
    parts = [filler, rows[:, :-size]] if step > 0 else [rows[:, size:], filler]
    return ops.concatenate(parts, axis=1)


def widen(rows: Tensor, extra: int, fill: int) -> Tensor:
    return ops.concatenate([rows, ops.repeat(ops.full_like(rows[:, :1], fill), extra, 1)], axis=1)


def take(rows: Tensor, at: Tensor) -> Tensor:
    """Each row's values at its own indexes, which are clipped to the row."""
    return ops.take_along_axis(rows, ops.clip(at, 0, rows.shape[1] - 1), axis=1)


def look_up(table: Tensor, at: Tensor) -> Tensor:
    """A vector's values at indexes that are clipped to it."""
    return integers(ops.take(table, ops.clip(at, 0, table.shape[0] - 1), axis=0))


def add_at(at: Tensor, values: Tensor, width: int) -> Tensor:
    """Rows of zeros with `values` added at `at`, unless that is outside the row."""
    values = ops.where((at >= 0) & (at < width), integers(values), 0)
    at = ops.clip(at, 0, width - 1)
    if backend.backend() == "jax":
        # Only in this form does XLA see that the rows of a sharded batch stay on their devices.
        # The other backends cannot map a scatter over rows.
        return ops.vectorized_map(lambda row: ops.scatter(*row, (width,)), (at[..., None], values))
    batch = ops.shape(at)[0]
    rows = ops.zeros_like(at) + ops.arange(batch, dtype="int32")[:, None]
    return ops.scatter(ops.stack([rows, at], 2), values, (batch, width))


def mark(at: Tensor, wanted: Tensor) -> Tensor:
    """The mask of the positions that `at` names where it is `wanted`."""
    return add_at(at, wanted, at.shape[1]) > 0


def spanned(starts: Tensor, ends: Tensor) -> Tensor:
    """The mask of positions that lie after one of the mask `starts`, and before its end."""
    opened = integers(shift(starts, 1))
    return running_total(opened - add_at(ends, starts, starts.shape[1])) > 0


def repeat(counts: Tensor, width: int) -> tuple[Tensor, Tensor, Tensor]:
    """Lays out `counts[i]` copies of each position `i`, from the left.

    Returns for each new position its source, which copy it is, and whether it is in use.
    """
    ends = running_total(counts)
    sources = running_total(add_at(ends, ops.ones_like(ends), width))
    copies = positions(sources) - take(ends - integers(counts), sources)
    return sources, copies, sources < ends.shape[1]


def loop(step: Callable[..., tuple[Tensor, ...]], pending: Tensor, *state: Tensor) -> Any:
    """Runs `pending, *state = step(*state)` while any of the mask `pending` is set."""

    def body(_: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        pending, *rest = step(*state)
        return ops.any(pending), *rest

    return ops.while_loop(lambda going, *_: going, body, (ops.any(pending), *state))[1:]


def chain_starts(linked: Tensor, step: Tensor | int) -> Tensor:
    """Where one gets by going `step` back from each position for as long as it is `linked`."""

    def double(targets: Tensor) -> tuple[Tensor, Tensor]:
        further = take(targets, targets)
        return further != targets, further

    at = positions(linked)
    linked = linked & (at - step >= 0) & (at - step < linked.shape[1])
    return loop(double, linked, ops.where(linked, at - step, at))[0]


def spread(seeds: Tensor, linked: Tensor, step: int) -> Tensor:
    """Returns `out`, where `out[i] = seeds[i] | (linked[i] & out[i - step])`."""
    return take(seeds, chain_starts(linked & ~seeds, step))


def parity(marks: Tensor, linked: Tensor) -> Tensor:
    """Returns `out`, where `out[i] = marks[i] ^ (linked[i] & out[i - 1])`."""
    totals = running_total(marks)
    return ((totals - take(totals - integers(marks), chain_starts(linked, 1))) & 1) > 0

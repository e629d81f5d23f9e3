"""Gathers the pieces that need merging, so that the rounds do not pass over all the others.

Shapes are fixed, and a single row may need merging throughout. So the rows of one device are laid
end to end, and what needs merging moves to the front. That is then merged a *window* at a time, for
as long as any is left. Ordinary text fits into the first.

    rows      The_ c a t s _ran  |  _and _ h i d
    front     c a t s _ h i d . . . . . . . . . .
    windows   [---------------][-----------------]

A window takes the pieces that start in it, and has room for one more row, so they all fit.
"""

from collections.abc import Callable
from functools import cache

import keras
from keras import ops

from keras_bpe.engines.device import arrays
from keras_bpe.engines.device.arrays import Tensor
from keras_bpe.engines.device.merge import Merged
from keras_bpe.engines.device.text import NOTHING

_WINDOWS = 4  # With more, English would need a second, and each takes ten tests of a loop.
_FEWEST_ROWS = 8  # With fewer, the room for one more would cost what the windows save.
# `RangeMinima` has a dozen values for each position of a window, under int32 indexes.
_MOST_POSITIONS = 2**28


def in_windows(merge: Callable[[Tensor, Tensor], Merged], ids: Tensor, first: Tensor) -> Merged:
    """Gives what `merge(ids, first)` gives."""
    batch, width = ids.shape
    rows = _rows_together(batch, width)
    if rows < _FEWEST_ROWS:
        no_rounds = ops.zeros_like(first), ops.zeros((), "int32")
        return Merged(*arrays.only_if(~first, lambda: merge(ids, first), ids, *no_rounds))
    ids, first = (ops.reshape(array, (batch // rows, rows * width)) for array in (ids, first))
    stride = -(-rows * width // _WINDOWS)
    pending = ~(first & arrays.shift(first, -1, True))
    places = arrays.running_total(pending) - 1
    count = places[:, -1:] + 1
    # A symbol travels as one number above 0, with whether it goes on with a piece.
    front = arrays.place(
        2 * (ids + 1) + arrays.integers(~first), places, pending, _WINDOWS * stride + width
    )

    def merge_window(start: Tensor, results: Tensor, rounds: Tensor) -> tuple[Tensor, ...]:
        corner, shape = [ops.zeros_like(start), start], (batch // rows, stride + width)
        window, earlier = (ops.slice(it, corner, shape) for it in (front, results))
        goes_on, at = arrays.has_bit(window, 0), arrays.positions(window)
        own = arrays.spread(~goes_on & (at < stride), goes_on, 1, longest=width)
        merged = merge(ops.where(own, ops.right_shift(window, 1) - 1, NOTHING), ~(own & goes_on))
        result = ops.where(own, 2 * (merged.ids + 1) + arrays.integers(merged.unfinished), earlier)
        results = ops.slice_update(results, corner, result)
        return count > start + stride, start + stride, results, rounds + merged.rounds

    zero = ops.zeros((), "int32")
    _, results, rounds = arrays.loop(merge_window, count > 0, zero, ops.zeros_like(front), zero)
    results = arrays.take(results, places)
    ids = ops.where(pending, ops.right_shift(results, 1) - 1, ids)
    unfinished = pending & arrays.has_bit(results, 0)
    return Merged(ops.reshape(ids, (batch, width)), ops.reshape(unfinished, (batch, width)), rounds)


def _rows_together(batch: object, width: int) -> int:
    """Those of one device if the batch is sharded, so that none has to change its device."""
    if not isinstance(batch, int) or batch % _device_count() or batch * width > _MOST_POSITIONS:
        return 1
    return batch // _device_count()


@cache
def _device_count() -> int:
    """Only JAX shards a batch within one program."""
    return len(keras.distribution.list_devices()) if keras.backend.backend() == "jax" else 1

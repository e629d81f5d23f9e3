"""The order in which one host reads its rows. It follows from the seed, the epoch and the share.

A *part* is the stretch of one shard that lies in the share. Parts are taken in *groups*, each of
which is in memory as a whole and has its rows mixed. So to reach any row takes loading one group.
"""

from typing import Any

import numpy as np
import tensorflow as tf

from keras_bpe.layers.autograph import without_autograph
from keras_bpe.spec.ragged import row_splits_of

_MOST_PARTS, _MOST_TOKENS = 4, 2**26  # In a group.
_COUNTED_PASSES, _CARDS = 256, 15


class Order:
    """Without a `seed`, it is that of the corpus."""

    def __init__(self, manifest: dict[str, Any], share: range, seed: int | None) -> None:
        self._seed, self._share = seed, share
        sizes = [entry["rows"] for entry in manifest["shards"]]
        row_splits = row_splits_of(sizes)
        bounds = row_splits.clip(share.start, share.stop)
        numbers = np.flatnonzero(np.diff(bounds))
        # For each part: its shard, its first row in that, and how many rows it has.
        self._parts = np.stack(
            [numbers, (bounds - row_splits)[numbers], np.diff(bounds)[numbers]], 1
        )
        shard_tokens = max(sizes, default=1) * manifest["packing"]["sequence_length"]
        self._group_size = (
            1 if seed is None else min(max(1, _MOST_TOKENS // shard_tokens), _MOST_PARTS)
        )

    def groups(self, epoch: tf.Tensor, skipped: tf.Tensor) -> tf.data.Dataset:
        """Each group's parts, its seed, and how many of its rows are among the first `skipped`."""
        count, size = len(self._parts), self._group_size
        seed = _folded(tf.constant([self._seed or 0, self._share.start], tf.int64), epoch)
        parts = tf.gather(tf.constant(self._parts, tf.int64), self.permutation(count, seed))
        starts = tf.cumsum(parts[:, 2], exclusive=True)[::size]
        first = tf.reduce_sum(tf.cast(starts[1:] <= skipped, tf.int64))

        @without_autograph
        def group(number: tf.Tensor) -> tuple[tf.Tensor, ...]:
            own = parts[number * size : (number + 1) * size]
            return own, _folded(seed, number), tf.maximum(skipped - starts[number], 0)

        return tf.data.Dataset.range(first, -(-count // size)).map(group)

    def permutation(self, count: Any, seed: tf.Tensor) -> tf.Tensor:
        """The numbers below `count`, in the order that `seed` gives them."""
        numbers = tf.range(count, dtype=tf.int64)
        if self._seed is None:
            return numbers
        return tf.random.experimental.stateless_shuffle(numbers, seed, alg="philox")


def pass_numbers() -> tf.data.Dataset:
    """A dataset of one element: 0 when it is first read, then 1, and so on.

    So `fit` and `repeat` get a new epoch in each pass. A counter would be plainer, but a variable
    is in no iterator's checkpoint, and cannot go to a service. The only state of a dataset that
    lasts from pass to pass is that of `shuffle`, which deals in another order each time:

        a twin with the same seed, read beforehand    2 0 1    0 2 1    1 0 2
        this pass                                              0 2 1

    This pass has the twin's second deal, so it is number 1. With 15 cards, no two of the twin's
    deals are alike. After those, the deal itself serves as the number.
    """

    def deals() -> tf.data.Dataset:
        return tf.data.Dataset.range(_CARDS).shuffle(_CARDS, seed=1).batch(_CARDS)

    places = _CARDS ** np.arange(_CARDS, dtype=np.int64)
    known = deals().repeat(_COUNTED_PASSES).batch(_COUNTED_PASSES).get_single_element()
    known = tf.reduce_sum(known * places, 1)

    @without_autograph
    def number(cards: tf.Tensor) -> tf.data.Dataset:
        deal = tf.reduce_sum(cards * places)
        return tf.data.Dataset.from_tensors(
            tf.concat([tf.where(known == deal)[:, 0], [deal]], 0)[0]
        )

    return deals().flat_map(number)  # A `map` would read ahead to the end, where the state goes.


def _folded(seed: tf.Tensor, number: tf.Tensor) -> tf.Tensor:
    return tf.random.experimental.stateless_fold_in(seed, number, alg="philox")

"""Shards as a `tf.data.Dataset`: in order or shuffled, whole or one host's share, from any row."""

from typing import Any

import tensorflow as tf

from keras_bpe.core.packing import for_fit
from keras_bpe.core.tokenizer import Tokenizer
from keras_bpe.layers.autograph import without_autograph
from keras_bpe.layers.byte_pair_tokenizer import BytePairTokenizer
from keras_bpe.pipelines.shards.loading import Loader, loader_for
from keras_bpe.pipelines.shards.order import Order, pass_numbers
from keras_bpe.pipelines.shards.sequence import Shards
from keras_bpe.pipelines.shards.sharing import share_of, shared_once
from keras_bpe.pipelines.shards.store import Store
from keras_bpe.plumbing.addresses import PathLike
from keras_bpe.spec import checks
from keras_bpe.tensors.arrays import on_cpu

_TOKENS_AT_ONCE = 2**16


@on_cpu
def read_shards(
    folder: PathLike,
    *,
    tokenizer: Tokenizer | BytePairTokenizer | None = None,
    shuffle: bool = False,
    seed: int | None = None,
    shard: tuple[int, int] | None = None,
    drop_remainder: bool = False,
    epochs: int | None = 1,
    start: int = 0,
) -> tf.data.Dataset:
    """Returns what `keras-bpe pack` wrote, as unbatched `(x, labels, sample_weight)` rows.

    Args:
        folder: A path or an address. It holds the shards and their manifest.
        tokenizer: If given, shards that were packed with another vocabulary are refused.
        shuffle: Takes the shards in random order, four at a time, and their rows in random order.
            Each epoch has another order, which is the same in every run.
        seed: Chooses those orders. The default is 0.
        shard: `(index, count)` gives host `index` its share of the rows, whatever the seed. The
            shares are disjoint, cover all rows, and differ in length by at most one. Without it,
            the distribution that Keras or TensorFlow has shares out each batch.
        drop_remainder: Makes the shares equally long, by leaving out the last few rows.
        epochs: How many times to go through the rows. With `None` the dataset never ends.
        start: Leaves out this many rows at the start, as `skip` would, but at no cost.
    """
    if seed is not None and not shuffle:
        raise ValueError("seed is given, but shuffle is off. Turn it on.")
    if checks.flag("shuffle", shuffle):
        seed = checks.integer("seed", 0 if seed is None else seed, 0, 2**63 - 1)
    if epochs is not None:
        epochs = checks.integer("epochs", epochs, 1)
    start = checks.integer("start", start, 0, 2**62)
    shards = Shards(folder, tokenizer=tokenizer)
    share = share_of(len(shards), shard, checks.flag("drop_remainder", drop_remainder))
    if epochs is None and not share:
        raise ValueError(f"This host's share of {len(shards)} rows is empty, so it cannot repeat.")
    order, loader = Order(shards.manifest, share, seed), loader_for(shards, Store.at(folder))
    first_epoch, skipped = divmod(start, max(1, len(share)))

    @without_autograph
    def epoch_rows(epoch: tf.Tensor) -> tf.data.Dataset:
        groups = order.groups(epoch, tf.cast(epoch == first_epoch, tf.int64) * skipped)
        return groups.flat_map(
            without_autograph(lambda *group: _blocks(loader, order, *group))
        ).unbatch()

    if shuffle and (epochs, start) == (1, 0):
        numbers = pass_numbers()
    else:
        numbers = tf.data.Dataset.range(first_epoch, 2**63 - 1 if epochs is None else epochs)
    count = tf.data.INFINITE_CARDINALITY if epochs is None else max(0, epochs * len(share) - start)
    rows = numbers.flat_map(epoch_rows).apply(tf.data.experimental.assert_cardinality(count))
    return shared_once(rows, hosts=1 if shard is None else shard[1])


def _blocks(
    loader: Loader, order: Order, parts: tf.Tensor, seed: tf.Tensor, skipped: tf.Tensor
) -> Any:
    """The rows of one group, many at a time."""
    size = max(1, _TOKENS_AT_ONCE // loader.length)

    @without_autograph
    def blocks(*stored: tf.Tensor) -> tf.data.Dataset:
        rows = order.permutation(tf.reduce_sum(parts[:, 2]), seed)[skipped:]

        @without_autograph
        def block(first: tf.Tensor) -> Any:
            own = rows[first : first + size]
            return for_fit(loader.fields(*(tf.gather(one, own) for one in stored)))

        return tf.data.Dataset.range(0, tf.size(rows, tf.int64), size).map(block)

    return loader.with_group(parts, blocks)

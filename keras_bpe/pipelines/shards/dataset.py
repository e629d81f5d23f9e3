"""Shards as a `tf.data.Dataset`: in order or shuffled, whole or one host's share."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from keras_bpe.core.packing import FIELD_TYPES, for_fit
from keras_bpe.core.tokenizer import Tokenizer
from keras_bpe.formats.files import PathLike
from keras_bpe.layers.byte_pair_tokenizer import BytePairTokenizer
from keras_bpe.pipelines.shards.sequence import MEND, Shards
from keras_bpe.pipelines.shards.store import LocalStore, Store
from keras_bpe.spec import checks
from keras_bpe.spec.ragged import row_splits_of

_ROWS_AT_ONCE = 32
_SHARDS_AT_ONCE = 4
_unconverted = tf.autograph.experimental.do_not_convert


def read_shards(
    folder: PathLike,
    *,
    tokenizer: Tokenizer | BytePairTokenizer | None = None,
    shuffle: bool = False,
    seed: int | None = None,
    shard: tuple[int, int] | None = None,
    drop_remainder: bool = False,
) -> tf.data.Dataset:
    """Returns what `keras-bpe pack` wrote, as unbatched `(x, labels, sample_weight)` rows.

    Args:
        folder: A path or an address. It holds the shards and their manifest.
        tokenizer: If given, shards that were packed with another vocabulary are refused.
        shuffle: Takes the shards in random order, four at a time, and the rows of each in random
            order. Each epoch has another order.
        seed: Makes those orders the same in every run.
        shard: `(index, count)` gives host `index` its share of the rows, whatever the seed. The
            shares are disjoint, cover all rows, and differ in length by at most one.
        drop_remainder: Makes the shares equally long, by leaving out the last few rows.
    """
    if seed is not None:
        seed = checks.integer("seed", seed, 0, 2**63 - 1)
        if not shuffle:
            raise ValueError("seed is given, but shuffle is off. Turn it on.")
    shards, store = Shards(folder, tokenizer=tokenizer), Store.at(folder)
    share = _share(len(shards), shard, checks.flag("drop_remainder", drop_remainder))
    is_on_stock_ops = shards.manifest["format"] == "tfrecord" and isinstance(store, LocalStore)
    source = _Records(shards, store) if is_on_stock_ops else _RowNumbers(shards)

    parts = tf.data.Dataset.from_tensor_slices(_parts(shards, share))
    if checks.flag("shuffle", shuffle):
        items = _shuffled(parts, source.items, seed)
    else:
        items = parts.flat_map(_unconverted(lambda *part: source.items(*part)))
    rows = items.batch(_ROWS_AT_ONCE).map(_unconverted(lambda batch: for_fit(source.fields(batch))))
    return rows.unbatch().apply(tf.data.experimental.assert_cardinality(len(share)))


def _share(rows: int, shard: Any, drop_remainder: bool) -> range:
    """One stretch of the rows, so that a host opens as few files as it can."""
    if shard is None:
        if drop_remainder:
            raise ValueError("drop_remainder evens out the shares of hosts. Give shard too.")
        return range(rows)
    if not isinstance(shard, tuple | list) or len(shard) != 2:
        raise TypeError(f"shard is a pair (index, count). Received: {shard!r:.60}")
    count = checks.integer("The count in shard", shard[1], 1)
    index = checks.integer("The index in shard", shard[0], 0, count - 1)
    if drop_remainder:
        rows -= rows % count
    return range(rows * index // count, rows * (index + 1) // count)


def _parts(shards: Shards, share: range) -> tuple[np.ndarray, ...]:
    """For each shard that the share touches: its number, its first row in it, and how many."""
    row_splits = row_splits_of([entry["rows"] for entry in shards.manifest["shards"]])
    bounds = row_splits.clip(share.start, share.stop)
    numbers = np.flatnonzero(np.diff(bounds))
    return numbers, (bounds - row_splits)[numbers], np.diff(bounds)[numbers]


def _shuffled(parts: Any, items_of: Callable[..., Any], seed: int | None) -> Any:
    @_unconverted
    def shuffled_part(part: Any, own_seed: Any) -> Any:
        # Not `Dataset.shuffle`, which cannot be checkpointed within `interleave`.
        mix = _unconverted(
            lambda whole: tf.random.experimental.stateless_shuffle(whole, [own_seed, 0])
        )
        return items_of(*part).batch(part[2]).map(mix).unbatch()

    seeds = tf.data.Dataset.random(seed, rerandomize_each_iteration=True)
    seeded = tf.data.Dataset.zip(parts.shuffle(max(1, len(parts)), seed), seeds)
    return seeded.interleave(shuffled_part, cycle_length=_SHARDS_AT_ONCE)


class _Records:
    """Local TFRecord files need no Python, so such a dataset can run in another process."""

    def __init__(self, shards: Shards, store: Store) -> None:
        self._paths = [store.path(entry["name"]) for entry in shards.manifest["shards"]]
        self._length = shards.manifest["packing"]["sequence_length"]

    def items(self, number: Any, first: Any, count: Any) -> Any:
        path = tf.constant(self._paths or [""])[number]

        @_unconverted
        def checked(record: Any) -> Any:
            message = [tf.strings.join([path, " is damaged. ", MEND])]
            with tf.control_dependencies([tf.debugging.Assert(record != "", message)]):
                return tf.identity(record)

        # TensorFlow's error does not name the file. Without it, damage ends the records early.
        records = tf.data.TFRecordDataset(path).ignore_errors()
        endless = records.concatenate(tf.data.Dataset.from_tensors("").repeat())
        return endless.skip(first).take(count).map(checked)

    def fields(self, records: Any) -> dict[str, Any]:
        feature = tf.io.FixedLenFeature([self._length], tf.int64)
        parsed = tf.io.parse_example(records, dict.fromkeys(FIELD_TYPES, feature))
        return {name: tf.cast(parsed[name], dtype) for name, dtype in FIELD_TYPES.items()}


class _RowNumbers:
    """For all other shards the dataset orders the rows' numbers, and `Shards` makes the rows."""

    def __init__(self, shards: Shards) -> None:
        self._shards = shards
        self._first_rows = row_splits_of([entry["rows"] for entry in shards.manifest["shards"]])

    def items(self, number: Any, first: Any, count: Any) -> Any:
        start = tf.constant(self._first_rows)[number] + first
        return tf.data.Dataset.range(start, start + count)

    def fields(self, numbers: Any) -> dict[str, Any]:
        types = list(map(tf.as_dtype, FIELD_TYPES.values()))
        matrices = tf.numpy_function(self._matrices, [numbers], types, stateful=False)
        shape = [None, self._shards.manifest["packing"]["sequence_length"]]
        return {
            name: tf.ensure_shape(m, shape) for name, m in zip(FIELD_TYPES, matrices, strict=True)
        }

    def _matrices(self, numbers: np.ndarray) -> list[np.ndarray]:
        rows = (self._shards[number] for number in numbers.tolist())
        columns = zip(*((*x.values(), labels, weights) for x, labels, weights in rows), strict=True)
        return list(map(np.stack, columns))

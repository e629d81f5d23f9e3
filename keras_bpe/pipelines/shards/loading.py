"""Loads shards and makes their rows in TensorFlow. Local ones need only stock ops."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from keras_bpe.core.packing import FIELD_TYPES, PADDING, REPLY, id_type
from keras_bpe.layers.autograph import without_autograph
from keras_bpe.pipelines.shards import manifest, tfrecord
from keras_bpe.pipelines.shards.sequence import MEND, Shards, checked_contents
from keras_bpe.pipelines.shards.store import LocalStore, Store

_FIRST = REPLY + 1  # The kind of a document's first token. Its others are learned, as replies are.


class Loader(ABC):
    """What it *stores* of a shard is some tensors, whose first axis is that of the rows."""

    def __init__(self, shards: Shards, store: Store) -> None:
        self._manifest, self._store = shards.manifest, store
        self._entries = shards.manifest["shards"]
        self.length: int = shards.manifest["packing"]["sequence_length"]

    @abstractmethod
    def with_group(self, parts: tf.Tensor, use: Callable[..., tf.data.Dataset]) -> tf.data.Dataset:
        """Calls `use` with what it stores of these parts: each a shard, a first row and a count."""

    @abstractmethod
    def fields(self, *stored: tf.Tensor) -> dict[str, tf.Tensor]:
        """Those of `Packing.rows`."""

    def _of_shard(self, number: tf.Tensor, values: list[Any], dtype: tf.DType) -> tf.Tensor:
        return tf.gather(tf.constant(values, dtype), number)

    def _path(self, number: tf.Tensor, file: int) -> tf.Tensor:
        names = [manifest.files_of(entry)[file]["name"] for entry in self._entries]
        return self._store.path("") + self._of_shard(number, names, tf.string)

    def _checked(self, value: tf.Tensor, is_whole: tf.Tensor, path: tf.Tensor) -> tf.Tensor:
        message = tf.strings.join([path, " is damaged. ", MEND])
        with tf.control_dependencies([tf.raw_ops.Assert(condition=is_whole, data=[message])]):
            return tf.identity(value)

    def _from_python(self, number: tf.Tensor, convert: Any) -> tf.Tensor:
        """A vector of strings, which `convert` makes of the shard's files."""

        def fetch(number: np.ndarray) -> np.ndarray:
            contents = checked_contents(self._store, self._entries[number])
            return np.array(convert([content[:] for content in contents]), object)

        return tf.ensure_shape(
            tf.numpy_function(fetch, [number], tf.string, stateful=False), [None]
        )


class _RecordLoader(Loader):
    def with_group(self, parts: tf.Tensor, use: Callable[..., tf.data.Dataset]) -> tf.data.Dataset:
        records = tf.data.Dataset.from_tensor_slices(parts).flat_map(self._records)
        return records.batch(tf.reduce_sum(parts[:, 2])).flat_map(use)

    def fields(self, *stored: tf.Tensor) -> dict[str, tf.Tensor]:
        feature = tf.io.FixedLenFeature([self.length], tf.int64)
        parsed = tf.io.parse_example(stored[0], dict.fromkeys(FIELD_TYPES, feature))
        return {name: tf.cast(parsed[name], dtype) for name, dtype in FIELD_TYPES.items()}

    @without_autograph
    def _records(self, part: tf.Tensor) -> tf.data.Dataset:
        # Not by `unstack`: tf.data's optimizer crashes on a count that is an op's second output.
        number, first, count = part[0], part[1], part[2]
        path = self._path(number, 0)
        if isinstance(self._store, LocalStore):
            # TensorFlow's error does not name the file. Without it, damage ends the records early.
            records = tf.data.TFRecordDataset(path).ignore_errors()
        else:
            examples = self._from_python(number, lambda contents: tfrecord.examples_in(*contents))
            records = tf.data.Dataset.from_tensor_slices(examples)
        endless = records.concatenate(tf.data.Dataset.from_tensors("").repeat())
        checked = without_autograph(lambda record: self._checked(record, record != "", path))
        return endless.skip(first).take(count).map(checked)


class _ArrayLoader(Loader):
    """It stores the ids and their kinds, and for each row those of the token that follows it."""

    def __init__(self, shards: Shards, store: Store) -> None:
        super().__init__(shards, store)
        is_narrow = np.dtype(id_type(shards.manifest["tokenizer"]["vocabulary_size"])).itemsize == 2
        self._id_dtype = tf.uint16 if is_narrow else tf.int32
        self._is_chat = bool(shards.manifest.get("chat"))
        self._pad_id = shards.manifest["packing"]["pad_token_id"]

    def with_group(self, parts: tf.Tensor, use: Callable[..., tf.data.Dataset]) -> tf.data.Dataset:
        """What is loaded here is no element of a dataset, and so stays out of checkpoints."""

        @without_autograph
        def add(at: tf.Tensor, *arrays: tf.TensorArray) -> list[Any]:
            number, first, count = tf.unstack(parts[at], 3)
            stored = zip(arrays, self._stored(number), strict=True)
            return [
                at + 1,
                *(array.write(at, rows[first : first + count]) for array, rows in stored),
            ]

        size, dtypes = tf.shape(parts)[0], [self._id_dtype] * 2 + [tf.uint8] * 2
        arrays = [tf.TensorArray(dtype, size, infer_shape=False) for dtype in dtypes]
        is_left = without_autograph(lambda at, *_: at < size)
        _, *arrays = tf.while_loop(is_left, add, [0, *arrays], parallel_iterations=1)
        return use(*(array.concat() for array in arrays))

    def fields(self, *stored: tf.Tensor) -> dict[str, tf.Tensor]:
        ids, own_kinds = (tf.ensure_shape(rows, [None, self.length]) for rows in stored[::2])
        ids, (last_ids, last_kinds) = tf.cast(ids, tf.int32), stored[1::2]
        labels = tf.concat([ids[:, 1:], tf.reshape(tf.cast(last_ids, tf.int32), [-1, 1])], 1)
        next_kinds = tf.concat([own_kinds[:, 1:], tf.reshape(last_kinds, [-1, 1])], 1)
        if self._is_chat:  # No conversation leads into the next.
            labels = tf.where(tf.equal(next_kinds, _FIRST), self._pad_id, labels)
        is_real = tf.not_equal(own_kinds, PADDING)
        segments = _segments(tf.equal(own_kinds, _FIRST), self.length)
        segment_ids, positions = tf.cond(
            tf.reduce_all(is_real[:, -1]),  # Padding ends a row, and few rows have any.
            lambda: segments,
            lambda: tuple(values * tf.cast(is_real, tf.int32) for values in segments),
        )
        return {
            "token_ids": ids,
            "padding_mask": is_real,
            "segment_ids": segment_ids,
            "positions": positions,
            "labels": labels,
            "sample_weight": tf.cast(tf.equal(next_kinds, REPLY), tf.float32),
        }

    def _stored(self, number: tf.Tensor) -> Sequence[tf.Tensor]:
        ids, starts, *own_kinds = self._arrays(number)
        kinds = own_kinds[0] if own_kinds else tf.fill(tf.shape(ids), np.uint8(REPLY))
        kinds = tf.tensor_scatter_nd_update(
            kinds, starts[:, None], tf.fill(tf.shape(starts), np.uint8(_FIRST))
        )

        nexts = [entry["next_token"] for entry in self._entries]
        next_ids = [one["id"] if one else self._pad_id for one in nexts]
        next_kinds = [
            (_FIRST if one["starts_document"] else REPLY) if one else PADDING for one in nexts
        ]
        return (
            *self._in_rows(ids, self._of_shard(number, next_ids, self._id_dtype), self._pad_id),
            *self._in_rows(kinds, self._of_shard(number, next_kinds, tf.uint8), PADDING),
        )

    def _in_rows(self, values: tf.Tensor, following: tf.Tensor, padding: int) -> list[tf.Tensor]:
        """In rows of 2, `abc` gives `ab` and `c_`, after which come `c` and `following`."""
        gap = tf.fill([-tf.size(values) % self.length], tf.constant(padding, values.dtype))
        whole = tf.cond(tf.size(gap) > 0, lambda: tf.concat([values, gap], 0), lambda: values)
        rows = tf.reshape(whole, [-1, self.length])
        return [rows, tf.concat([rows[1:, 0], following[None]], 0)]

    def _arrays(self, number: tf.Tensor) -> Iterator[tf.Tensor]:
        """No op computes SHA-256, so files without a `sum` go through Python, as remote ones do."""
        files = list(map(manifest.files_of, self._entries))
        dtypes = [self._id_dtype, tf.int32, tf.uint8][: 2 + self._is_chat]
        has_sums = isinstance(self._store, LocalStore) and all("sum" in own[0] for own in files)
        fetched = None if has_sums else self._from_python(number, list)
        for at, dtype in enumerate(dtypes):
            path = self._path(number, at)
            content = tf.io.read_file(path) if fetched is None else fetched[at]
            size = tf.strings.length(content)
            words = tf.io.decode_raw(content, tf.int64, fixed_length=size + 8 - size % 8)
            if has_sums:
                expected = self._of_shard(
                    number, [manifest.sum_of(own[at]) for own in files], tf.int64
                )
                words = self._checked(words, tf.reduce_sum(words) == expected, path)
            # The ninth and tenth byte of an npy file say how much more its header has.
            start = 10 + tf.cast(words[1] % 2**16, tf.int32)
            yield tf.reshape(tf.bitcast(words, dtype), [-1])[
                start // dtype.size : size // dtype.size
            ]


def loader_for(shards: Shards, store: Store) -> Loader:
    return (_ArrayLoader if shards.manifest["format"] == "npy" else _RecordLoader)(shards, store)


def _segments(is_first: tf.Tensor, length: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Each token's segment id and position. A segment starts with each document and each row.

    It works on segments and not on tokens: one range gives the positions `0 1 2` of the second
    segment, another gives `2 3 4`, and their difference is its id.
    """
    size = tf.size(is_first)
    row_starts = tf.range(0, size, length)
    flat = tf.tensor_scatter_nd_update(
        tf.reshape(is_first, [-1]), row_starts[:, None], tf.ones_like(row_starts, tf.bool)
    )
    starts = tf.cast(tf.where(flat)[:, 0], tf.int32)
    lengths = tf.concat([starts[1:], [size]], 0) - starts
    ids = 1 + tf.range(tf.size(starts)) - tf.searchsorted(starts, starts - starts % length)
    positions, shifted = (
        tf.reshape(tf.ragged.range(first, first + lengths).values, [-1, length])
        for first in (0, ids)
    )
    return shifted - positions, positions

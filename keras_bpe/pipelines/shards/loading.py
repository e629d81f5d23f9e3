"""Loads shards and makes their rows in TensorFlow. Local ones need only stock ops."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from keras_bpe.core.packing import FIELD_TYPES, id_type
from keras_bpe.layers.autograph import without_autograph
from keras_bpe.pipelines.shards import manifest, tfrecord
from keras_bpe.pipelines.shards.sequence import MEND, Shards, checked_contents
from keras_bpe.pipelines.shards.store import LocalStore, Store
from keras_bpe.spec.layout import FIRST, PADDING, REPLY
from keras_bpe.tensors import packed_rows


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
    """It stores `packed_rows.Stretches`."""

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
        chat_pad_id = self._pad_id if self._is_chat else None
        return packed_rows.fields(packed_rows.Stretches(*stored), self.length, chat_pad_id)

    def _stored(self, number: tf.Tensor) -> Sequence[tf.Tensor]:
        ids, starts, *own_kinds = self._arrays(number)
        kinds = own_kinds[0] if own_kinds else tf.fill(tf.shape(ids), np.uint8(REPLY))
        kinds = packed_rows.with_firsts(kinds, starts)

        nexts = [entry["next_token"] for entry in self._entries]
        next_ids = [one["id"] if one else self._pad_id for one in nexts]
        next_kinds = [
            (FIRST if one["starts_document"] else REPLY) if one else PADDING for one in nexts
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
        """No op computes SHA-256, so earlier versions go through Python, as remote files do."""
        files = list(map(manifest.files_of, self._entries))
        dtypes = [self._id_dtype, tf.int32, tf.uint8][: 2 + self._is_chat]
        has_sums = isinstance(self._store, LocalStore) and self._manifest["version"] >= 3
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
                words = self._checked(words, _weighted_sum(words) == expected, path)
            # The ninth and tenth byte of an npy file say how much more its header has.
            start = 10 + tf.cast(words[1] % 2**16, tf.int32)
            yield tf.reshape(tf.bitcast(words, dtype), [-1])[
                start // dtype.size : size // dtype.size
            ]


def loader_for(shards: Shards, store: Store) -> Loader:
    return (_ArrayLoader if shards.manifest["format"] == "npy" else _RecordLoader)(shards, store)


def _weighted_sum(words: tf.Tensor) -> tf.Tensor:
    """That of `manifest.py`."""
    return tf.reduce_sum(words * tf.range(1, 2 * tf.size(words, tf.int64), 2))

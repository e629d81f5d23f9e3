"""Operations on vectors, each spelled the way that TensorFlow runs fastest on a CPU.

Elementwise ops are nearly free: about 0.1 ns an element, against 2 for `where`, 6 for a gather and
10 for `cumsum`. So the engine keeps masks for all bytes, and indexes only for pieces and rarer
things. It avoids `tf.repeat` (60 ns) and `scatter_nd` (40 ns) altogether.

Each is also spelled in few nodes, since a graph takes time to start in proportion to their number.
"""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np
import tensorflow as tf
from tensorflow import bitwise, raw_ops

from keras_bpe.tensors.literals import literal

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def take(values: Any, indexes: tf.Tensor) -> tf.Tensor:
    return raw_ops.GatherNd(params=values, indices=_with_axis(indexes, -1))


def take_rows(splits: tf.Tensor, values: tf.Tensor, rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The splits and the values of some rows of a ragged tensor."""
    (new_splits,), new_values = raw_ops.RaggedGather(
        params_nested_splits=[splits],
        params_dense_values=values,
        indices=rows,
        OUTPUT_RAGGED_RANK=1,
    )
    return new_splits, new_values


def positions(mask: tf.Tensor) -> tf.Tensor:
    return raw_ops.Cast(
        x=raw_ops.Squeeze(input=raw_ops.Where(condition=mask), axis=[1]), DstT=tf.int32
    )


def keep(mask: tf.Tensor, *vectors: tf.Tensor) -> list[tf.Tensor]:
    """The elements of each vector where `mask` is set."""
    indexes = raw_ops.Where(condition=mask)
    return [raw_ops.GatherNd(params=vector, indices=indexes) for vector in vectors]


def place(indexes: tf.Tensor, values: Any, like: tf.Tensor, default: Any) -> tf.Tensor:
    """An array of the shape of `like`, with `values` at `indexes` and `default` elsewhere."""
    placed = raw_ops.SparseToDense(
        sparse_indices=indexes,
        output_shape=raw_ops.Shape(input=like, out_type=indexes.dtype),
        sparse_values=literal(values),
        default_value=literal(default),
        validate_indices=False,  # That would only demand order: bounds are checked anyway.
    )
    placed.set_shape(like.shape)
    return placed


def mark(indexes: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    return place(indexes, True, like, False)


def overwrite(vector: tf.Tensor, indexes: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    blank = literal("" if vector.dtype == tf.string else 0, vector.dtype)
    placed = place(indexes, values, vector, blank)
    return tf.where(mark(indexes, vector), placed, vector)


def shift(vector: tf.Tensor, distance: Any, backward: bool = False) -> tf.Tensor:
    """Moves the elements on by `distance`, and fills in zeros.

    `tf.roll` is ten times slower, and waits for other threads even on a few elements.
    """
    if backward:
        return after(raw_ops.Pad(input=vector, paddings=literal([[0, distance]])), distance)
    return before(raw_ops.Pad(input=vector, paddings=literal([[distance, 0]])), -distance)


def after(vector: tf.Tensor, start: Any) -> tf.Tensor:
    """`vector[start:]`, in a quarter of the nodes."""
    bound = literal([start])
    return raw_ops.StridedSlice(
        input=vector, begin=bound, end=bound, strides=literal([1]), end_mask=1
    )


def before(vector: tf.Tensor, end: Any) -> tf.Tensor:
    """`vector[:end]`, likewise."""
    bound = literal([end])
    return raw_ops.StridedSlice(
        input=vector, begin=bound, end=bound, strides=literal([1]), begin_mask=1
    )


def joined(*vectors: Any) -> tf.Tensor:
    return raw_ops.ConcatV2(values=vectors, axis=literal(0))


def append(vector: tf.Tensor, value: Any) -> tf.Tensor:
    return joined(vector, literal([value], vector.dtype))


def ends_of(starts: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """The ends of spans that follow each other up to `size`."""
    return after(append(starts, size), 1)


def lengths_of(splits: tf.Tensor) -> tf.Tensor:
    return after(splits, 1) - before(splits, -1)


def row_splits_of(lengths: tf.Tensor) -> tf.Tensor:
    return running_total(append(lengths, 0), exclusive=True)


def numbers(count: Any) -> tf.Tensor:
    """`tf.range(count)`."""
    return raw_ops.Range(start=literal(0), limit=count, delta=literal(1))


def running_total(values: tf.Tensor, exclusive: bool = False) -> tf.Tensor:
    return raw_ops.Cumsum(x=values, axis=literal(0), exclusive=exclusive)


def ranges(starts: tf.Tensor, ends: tf.Tensor, steps: Any = 1) -> tf.RaggedTensor:
    splits, values = raw_ops.RaggedRange(
        starts=starts, limits=ends, deltas=literal(steps), Tsplits=tf.int32
    )
    return tf.RaggedTensor.from_row_splits(values, splits, validate=False)


def count_below(ascending: Any, values: tf.Tensor) -> tf.Tensor:
    return _search(raw_ops.LowerBound, ascending, values)


def count_up_to(ascending: Any, values: tf.Tensor) -> tf.Tensor:
    return _search(raw_ops.UpperBound, ascending, values)


def group_numbers(first: tf.Tensor) -> tf.Tensor:
    """Numbers the elements by their group, where a group starts at each `first`."""
    return running_total(tf.cast(first, tf.int32)) - literal(1)


def row_numbers(splits: tf.Tensor) -> tf.Tensor:
    """The row of each value of a ragged tensor, which is how many rows have ended before it."""
    ends = after(splits, 1)
    # `Bincount` would fill a whole vector for each thread.
    ended = tf.math.unsorted_segment_sum(tf.ones_like(ends), ends, splits[-1] + 1)
    return running_total(before(ended, -1))


def changes(vector: tf.Tensor) -> tf.Tensor:
    """The mask of the first element, and of those that differ from the one before."""
    return tf.not_equal(vector, shift(vector, 1)) | tf.equal(numbers(tf.size(vector)), literal(0))


def in_ranges(data: tf.Tensor, members: np.ndarray) -> tf.Tensor:
    """Which bytes are among the 256 `members`: by comparisons, one or two for each range."""
    edges = np.flatnonzero(np.diff(members, prepend=False, append=False)).reshape(-1, 2).tolist()
    tests = [
        # Bytes below the range wrap around to above it.
        tf.equal(data, first) if end == first + 1 else data - first <= end - first - 1
        for first, end in edges
    ]
    return functools.reduce(tf.logical_or, tests) if tests else tf.zeros_like(data, tf.bool)


def loop(condition: Callable, body: Callable, *state: Any) -> list[Any]:
    """A `while_loop` that stays one op, and whose vectors may change their length.

    TensorFlow lowers other loops to `Switch` and `Merge` ops. Its optimizer can break a lowered
    loop that calls a function, and the graph then fails with "has inputs from different frames".
    """
    start, shapes = zip(*map(_with_free_length, state), strict=True)
    # What is traced for the single-threaded executor is not lowered. Nothing must run on that one,
    # since it can deadlock, so the condition and the body are traced for the usual one.
    as_usual = tf.experimental.function_executor_type("")
    with tf.experimental.function_executor_type("SINGLE_THREADED_EXECUTOR"):
        parts = as_usual(condition), as_usual(body)
        return list(tf.while_loop(*parts, start, shapes, parallel_iterations=1))


def if_any(vector: tf.Tensor, body: Callable, otherwise: Any) -> Any:
    """As `only_if`, where `vector` has an element, or a mask a true one."""
    found = any_set(vector) if vector.dtype == tf.bool else is_not_empty(vector)
    return only_if(found, body, otherwise)


def only_if(condition: tf.Tensor, body: Callable, otherwise: Any) -> Any:
    """Returns `body()` if the condition holds, or else `otherwise`.

    Both are dense tensors in the same structure, and their lengths may differ.

    This is a loop that runs at most once, since each form of `tf.cond` has a fault:

    - Lowered, a run visits every op of the branch that it skips.
    - With a branch that is a call marked `_noinline`, the optimizer copies the call at each pass,
      and a distributed dataset takes minutes to start.
    - As one op within a user's `cond` or loop, the optimizer can feed it a dead tensor, and the
      graph then fails with "Retval[0] does not have value".
    """

    def once(*_: tf.Tensor) -> tuple[Any, ...]:
        result = body()
        tf.nest.assert_same_structure(result, otherwise)
        return False, *tf.nest.flatten(result)

    _, *result = loop(lambda to_do, *_: to_do, once, condition, *tf.nest.flatten(otherwise))
    return tf.nest.pack_sequence_as(otherwise, result)


def either(condition: tf.Tensor, if_true: Callable, if_false: Callable, like: Any) -> Any:
    """Runs one of the two. `like` only gives the structure and the types of their results."""
    return only_if(~condition, if_false, only_if(condition, if_true, like))


def fail_unless(condition: tf.Tensor, message: Any) -> tf.Operation | None:
    """One op, where `tf.debugging.Assert` would put a branch around it."""
    return raw_ops.Assert(condition=condition, data=[message])


def on_cpu(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Pins the ops that a function makes to the host.

    Some have no kernel for a GPU. Others would reserve its memory, which JAX or PyTorch may need.
    """

    @functools.wraps(function)
    def pinned(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with tf.device("/CPU:0"):
            return function(*args, **kwargs)

    return pinned


def eight_bytes(data: tf.Tensor, starts: tf.Tensor) -> tf.Tensor:
    """The bytes from each start as a little-endian `int64`, from two aligned words."""
    padded = tf.pad(data, [[0, 16 - tf.size(data) % 8]])
    words = tf.bitcast(tf.reshape(padded, [-1, 8]), tf.uint64)
    word = bitwise.right_shift(starts, literal(3))
    skipped = tf.cast(bitwise.bitwise_and(starts, 7) * 8, tf.uint64)
    low = bitwise.right_shift(take(words, word), skipped)
    # In two steps, since a shift by all 64 bits is not defined.
    high = bitwise.left_shift(bitwise.left_shift(take(words, word + 1), np.uint64(1)), 63 - skipped)
    return tf.bitcast(bitwise.bitwise_or(low, high), tf.int64)


def valid_utf8(texts: tf.Tensor) -> tf.Tensor:
    return tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8", errors="replace")


def any_set(mask: tf.Tensor) -> tf.Tensor:
    return raw_ops.Any(input=mask, axis=literal(0))


def is_not_empty(vector: tf.Tensor) -> tf.Tensor:
    return raw_ops.Cast(x=raw_ops.Size(input=vector), DstT=tf.bool)


def constant(values: Any, dtype: tf.DType | None = None) -> tf.Tensor:
    """A table that graphs share, in place of a copy in each."""
    with tf.init_scope(), tf.device("/CPU:0"):
        return tf.constant(values, dtype)


def mask_table(mask: np.ndarray) -> tf.Tensor:
    """A `constant` for `look_up`. It holds bytes, since TensorFlow stores booleans one by one."""
    return constant(mask.astype(np.uint8))


def look_up(table: tf.Tensor, indexes: tf.Tensor) -> tf.Tensor:
    return tf.cast(take(table, indexes), tf.bool)


def _search(op: Callable, ascending: Any, values: tf.Tensor) -> tf.Tensor:
    counts = op(sorted_inputs=_with_axis(ascending, 0), values=_with_axis(values, 0))
    return raw_ops.Squeeze(input=counts, axis=[0])


def _with_axis(array: Any, axis: int) -> Any:
    if isinstance(array, np.ndarray):
        return np.expand_dims(array, axis)
    return raw_ops.ExpandDims(input=array, axis=literal(axis))


def _with_free_length(value: Any) -> tuple[Any, tf.TensorShape | None]:
    """A loop's variable, and the shape that it keeps."""
    if isinstance(value, tf.TensorArray):
        return value, None
    tensor = tf.convert_to_tensor(value)
    return tensor, tf.TensorShape([None] * tensor.shape.rank)

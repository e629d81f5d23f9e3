"""A batch of strings as one vector of bytes, which each stage cuts further or rewrites."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import tensorflow as tf

from keras_bpe.tensors import arrays
from keras_bpe.tensors.literals import literal

MAX_BATCH_BYTES = 2**30


class Placeholders(NamedTuple):
    """The segments that stand for added tokens: their byte spans, and the tokens' indexes."""

    starts: tf.Tensor
    ends: tf.Tensor
    tokens: tf.Tensor


class Edits(NamedTuple):
    """The spans that a rewrite replaced, before and after. The first is an empty one at 0."""

    old_starts: tf.Tensor
    old_ends: tf.Tensor
    new_starts: tf.Tensor
    new_ends: tf.Tensor


@dataclass(frozen=True)
class Text:
    """Bytes cut into segments, none of them empty. A segment lies within one row.

    Attributes:
        string: The bytes as one scalar string.
        data: The same as `uint8`.
        row_bounds: The byte at which each row starts, and the last one ends.
        starts: Where each segment starts.
        placeholders: The segments that no stage may cut or change.
        history: The rewrites that led here from the original text.
    """

    string: tf.Tensor
    data: tf.Tensor
    row_bounds: tf.Tensor
    starts: tf.Tensor
    placeholders: Placeholders
    history: tuple[Edits, ...] = ()

    DTYPES: ClassVar = (tf.string, tf.uint8, *[tf.int32] * 5)  # Those of `vectors`.

    @classmethod
    def from_strings(cls, strings: tf.Tensor) -> "Text":
        lengths = tf.strings.length(strings)
        row_bounds = arrays.row_splits_of(lengths)
        (starts,) = arrays.keep(tf.cast(lengths, tf.bool), row_bounds)
        nothing = literal([], tf.int32)
        return cls(*_join(strings), row_bounds, starts, Placeholders(nothing, nothing, nothing))

    @classmethod
    def from_vectors(cls, vectors: Sequence[tf.Tensor], history: tuple[Edits, ...] = ()) -> "Text":
        string, data, row_bounds, starts, *placeholders = vectors
        return cls(
            tf.squeeze(string, 0), data, row_bounds, starts, Placeholders(*placeholders), history
        )

    @property
    def vectors(self) -> tuple[tf.Tensor, ...]:
        """All but the history, as a traced function or a branch takes and gives it."""
        return (
            tf.expand_dims(self.string, literal(0)),
            self.data,
            self.row_bounds,
            self.starts,
            *self.placeholders,
        )

    @cached_property
    def size(self) -> tf.Tensor:
        return tf.size(self.data)

    @cached_property
    def ends(self) -> tf.Tensor:
        return arrays.ends_of(self.starts, self.size)

    @cached_property
    def first(self) -> tf.Tensor:
        """The mask of bytes that start a segment."""
        return arrays.mark(self.starts, self.data)

    @cached_property
    def reserved(self) -> tf.Tensor:
        """The mask of bytes in placeholders."""
        starts, ends, _ = self.placeholders
        return arrays.mark(arrays.ranges(starts, ends).values, self.data)

    @cached_property
    def added_tokens(self) -> tf.Tensor:
        """For each segment, the index of its added token, or -1."""
        segments = arrays.count_below(self.starts, self.placeholders.starts)
        return arrays.place(segments, self.placeholders.tokens, self.starts, -1)

    @cached_property
    def row_splits(self) -> tf.Tensor:
        """Where each row's segments start, and the last one's end."""
        return arrays.count_below(self.starts, self.row_bounds)

    def plain_segments(self) -> list[tf.Tensor]:
        return arrays.keep(self.added_tokens < 0, self.starts, self.ends)

    def slices(self, starts: tf.Tensor, ends: tf.Tensor) -> tf.Tensor:
        return tf.strings.substr(self.string, starts, ends - starts)

    def segments(self, indexes: tf.Tensor) -> tf.Tensor:
        return self.slices(arrays.take(self.starts, indexes), arrays.take(self.ends, indexes))

    def cut(self, before: tf.Tensor) -> "Text":
        """Starts a new segment at each byte of the mask `before`, which spares placeholders."""
        return replace(self, starts=arrays.positions(self.first | before))

    def rewrite(self, starts: tf.Tensor, ends: tf.Tensor, contents: Any) -> "Text":
        """Replaces ascending spans, each within a plain segment, by one string or one each.

        An empty span is an insertion, which belongs to the segment that goes on from there.
        """
        contents = tf.broadcast_to(contents, tf.shape(starts))
        old_starts, old_ends = _after_zero(starts), _after_zero(ends)
        kept = self.slices(old_ends, arrays.append(starts, self.size))
        string, data = _join(tf.strings.join([kept, arrays.append(contents, "")]))
        lengths = _after_zero(tf.strings.length(contents))
        growth = arrays.running_total(lengths - (old_ends - old_starts))
        new_ends = old_ends + growth

        def moved(boundaries: tf.Tensor) -> tf.Tensor:
            return boundaries + arrays.take(growth, arrays.count_below(starts, boundaries))

        new_starts = moved(self.starts)
        (new_starts,) = arrays.keep(
            new_starts < arrays.ends_of(new_starts, tf.size(data)), new_starts
        )
        token_starts, token_ends, tokens = self.placeholders
        placeholders = Placeholders(moved(token_starts), moved(token_ends), tokens)
        history = (*self.history, Edits(old_starts, old_ends, new_ends - lengths, new_ends))
        return Text(string, data, moved(self.row_bounds), new_starts, placeholders, history)

    def rewrite_if_any(self, mask: tf.Tensor, changes: Callable[[], Sequence[tf.Tensor]]) -> "Text":
        """`rewrite(*changes())`, in a branch that is skipped unless some of `mask` is set."""

        def rewritten() -> tuple[Any, ...]:
            text = replace(self).rewrite(*changes())  # What the copy caches stays in the branch.
            return text.vectors, text.history[-1]

        no_edits = Edits(*[literal([0])] * len(Edits._fields))
        vectors, edits = arrays.if_any(mask, rewritten, (self.vectors, no_edits))
        return Text.from_vectors(vectors, (*self.history, edits))


def _after_zero(vector: tf.Tensor) -> tf.Tensor:
    return arrays.joined(literal([0]), vector)


def _join(strings: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    message = f"A batch holds at most {MAX_BATCH_BYTES} bytes of text. Use smaller batches."
    # A length wraps around at 2 GiB, and is right again without its sign.
    lengths = tf.cast(tf.bitcast(tf.strings.length(strings), tf.uint32), tf.int64)
    fits = tf.reduce_sum(lengths, literal(0)) <= MAX_BATCH_BYTES
    with tf.control_dependencies([arrays.fail_unless(fits, message)]):
        string = tf.strings.reduce_join(strings, literal(0))
    return string, tf.io.decode_raw(string, tf.uint8)

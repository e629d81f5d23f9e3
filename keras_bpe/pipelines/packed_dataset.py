"""The `tf.data` pipeline behind `pack`. Its rows are those of `Packing.rows`.

TensorFlow cuts the rows, since handing them over from NumPy would cost more than making them.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from keras_bpe.core.chat_packing import ChatPacker
from keras_bpe.core.packing import FIELD_TYPES, Packer, Packing, Tally, for_fit
from keras_bpe.documents.batches import batches
from keras_bpe.documents.records.columns import Field
from keras_bpe.documents.sources import FILE_NAME, NAMES_IN_A_DATASET, text_of
from keras_bpe.layers.autograph import without_autograph
from keras_bpe.layers.byte_pair_tokenizer import BytePairTokenizer
from keras_bpe.pipelines.overlap import overlapped, tokenized
from keras_bpe.spec.layout import PADDING, REPLY
from keras_bpe.tensors import arrays, packed_rows

_DOCUMENTS_AT_ONCE = 128
_CALLS_AT_ONCE = 2


class _Tokens(NamedTuple):
    """Ids, and their kinds as `packed_rows.Stretches` has them."""

    ids: tf.Tensor
    kinds: tf.Tensor


def pack_documents(read: Callable[[], Iterable[bytes]], packer: Packer) -> tf.data.Dataset:
    """Tokenizes on the core. `read` gives the documents anew for each epoch."""

    def encoded() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for joined in overlapped(packer.join, batches(read())):
            yield joined.ids, joined.starts

    signature = tf.TensorSpec([None], np.dtype(packer.id_type)), tf.TensorSpec([None], tf.int64)
    ids = tf.data.Dataset.from_generator(encoded, output_signature=signature)
    return _rows(ids.map(without_autograph(lambda *batch: _tokens(*batch))), packer.packing)


def pack_conversations(read: Callable[[], Iterable[bytes]], packer: ChatPacker) -> tf.data.Dataset:
    """Their rows come from the core, since rendering takes far longer than handing them over."""
    packing = packer.packing

    def matrices() -> Iterator[Any]:
        total = Tally()
        for joined, tally in tokenized(packer, read()):
            total = total.plus(tally)
            if len(joined):
                yield for_fit(packing.rows(joined, 0, packing.row_count(len(joined))))
        if total.cut or total.dropped:
            warnings.warn(
                f"Of {total.documents:,} conversations, {total.cut:,} were cut, and "
                f"{total.dropped:,} were dropped as too long.",
                stacklevel=1,
            )
        total.skipped.report(is_anything_left=total.tokens > 0)

    shape = [None, packing.sequence_length]
    signature = for_fit({name: tf.TensorSpec(shape, dtype) for name, dtype in FIELD_TYPES.items()})
    return tf.data.Dataset.from_generator(matrices, output_signature=signature).unbatch()


def pack_dataset(dataset: tf.data.Dataset, packer: Packer, field: Field) -> tf.data.Dataset:
    """Tokenizes without Python, so that a `tf.data` service can run the result."""
    packing, core = packer.packing, packer.tokenizer
    documents = _unbatched(dataset, field)
    layer = BytePairTokenizer(core)

    @without_autograph
    def tokenize(number: tf.Tensor, batch: tf.Tensor) -> _Tokens:
        ids = layer.tokenize(_unless_file_names(batch, is_first=number == 0))
        start, end = (
            [] if id is None else [tf.fill([ids.nrows(), 1], id)]
            for id in (packing.start_token_id, packing.end_token_id)
        )
        ids = tf.concat([*start, ids, *end], axis=1)
        return _tokens(ids.values, ids.row_starts()[ids.row_lengths() > 0])

    batched = documents.batch(_DOCUMENTS_AT_ONCE).enumerate()
    return _rows(batched.map(tokenize, _CALLS_AT_ONCE, deterministic=True).prefetch(4), packing)


def _rows(tokens: tf.data.Dataset, packing: Packing) -> tf.data.Dataset:
    length = packing.sequence_length

    @without_autograph
    def carry_over(rest: _Tokens, batch: _Tokens) -> tuple[_Tokens, _Tokens]:
        """Returns what must wait for the next batch, and what makes whole rows.

        A row needs the token after it, as its last label. With rows of 3, the rest `ab` and the
        batch `cdef` give `abcd` for one row, and `def` waits.
        """
        joined = [tf.concat(pair, axis=0) for pair in zip(rest, batch, strict=True)]
        used = tf.maximum(tf.size(joined[0]) - 1, 0) // length * length
        return _Tokens(*(v[used:] for v in joined)), _Tokens(*(v[: used + 1] for v in joined))

    ended = tokens.concatenate(tf.data.Dataset.from_tensors(_ending(packing)))
    parts = ended.scan(_Tokens(tf.zeros([0], tf.int32), tf.zeros([0], tf.uint8)), carry_over)
    cut = without_autograph(lambda part: for_fit(_fields(part, length)))
    return parts.map(cut, _CALLS_AT_ONCE, deterministic=True).unbatch()


def _unbatched(dataset: Any, field: Field) -> Any:
    spec = text_of(dataset.element_spec, field)
    if getattr(spec, "dtype", None) != tf.string:
        raise TypeError(f"Expected a dataset of strings. Map it to its text. It holds {spec}.")
    if dataset.element_spec == tf.TensorSpec([], tf.string):
        return dataset

    @without_autograph
    def flattened(element: Any) -> Any:
        texts = text_of(element, field)
        return tf.reshape(getattr(texts, "flat_values", texts), [-1])

    return dataset.map(flattened).unbatch()


def _unless_file_names(batch: tf.Tensor, is_first: tf.Tensor) -> tf.Tensor:
    """The dataset cannot be looked into beforehand, since that may use it up."""
    looked_at = batch[: tf.cast(is_first, tf.int32) * _DOCUMENTS_AT_ONCE]
    are_texts = ~is_first | ~tf.reduce_all(tf.strings.regex_full_match(looked_at, FILE_NAME))
    with tf.control_dependencies([arrays.fail_unless(are_texts, NAMES_IN_A_DATASET)]):
        return tf.identity(batch)


def _tokens(ids: tf.Tensor, starts: tf.Tensor) -> _Tokens:
    kinds = tf.fill(tf.shape(ids), np.uint8(REPLY))
    return _Tokens(tf.cast(ids, tf.int32), packed_rows.with_firsts(kinds, starts))


def _ending(packing: Packing) -> _Tokens:
    """The padding after the last document. One token of it completes only a row that is full."""
    length = 1 if packing.drop_remainder else packing.sequence_length
    return _Tokens(tf.fill([length], packing.pad_token_id), tf.fill([length], np.uint8(PADDING)))


def _fields(joined: _Tokens, length: int) -> dict[str, tf.Tensor]:
    """`joined` is whole rows, and one token more."""
    parts = ((tf.reshape(values[:-1], [-1, length]), values[length::length]) for values in joined)
    return packed_rows.fields(packed_rows.Stretches(*chain(*parts)), length, None)

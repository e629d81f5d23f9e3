"""Packs documents into fixed rows, as a `tf.data` pipeline."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING

from keras_bpe.core.packing import (
    EMPTY_STREAM,
    FIELD_TYPES,
    Fields,
    Packer,
    Packing,
    TokenStream,
    for_fit,
)
from keras_bpe.core.tokenizer import Tokenizer, core_of
from keras_bpe.documents import DocumentCodec, Source, read_documents
from keras_bpe.documents.batches import batches
from keras_bpe.documents.options import InputFormat, Reading
from keras_bpe.layers.byte_pair_tokenizer import BytePairTokenizer
from keras_bpe.pipelines.overlap import ahead

if TYPE_CHECKING:
    import tensorflow as tf


def pack(
    dataset: Source,
    tokenizer: Tokenizer | BytePairTokenizer,
    sequence_length: int,
    *,
    add_start_token: bool = False,
    add_end_token: bool = True,
    start_token_id: int | None = None,
    end_token_id: int | None = None,
    drop_remainder: bool = False,
    text_key: str | None = None,
    document_codec: DocumentCodec | str | None = None,
    input_format: InputFormat | None = None,
    encoding: str | None = None,
) -> "tf.data.Dataset":
    """Returns unbatched `(x, labels, sample_weight)` rows that hold each token once, in order.

    `x` has `token_ids`, `padding_mask`, `segment_ids` and `positions`. A label is the next token,
    and has weight 1 if that is in the same document. Text that spells a special token is ordinary
    text, and the tokenizer's own length, template, start and end options do not apply.

    Args:
        dataset: A `tf.data.Dataset` of documents, or anything else that `train` reads.
        tokenizer: Gives the ids.
        sequence_length: The length of a row.
        add_start_token: Puts the start id before each document.
        add_end_token: Puts the end id after each document.
        start_token_id: Replaces the tokenizer's.
        end_token_id: Replaces the tokenizer's.
        drop_remainder: Drops a last row that would need padding.
        text_key: As in `train`, like `input_format` and `encoding`.
        document_codec: Reads files as streams of documents. The default is the tokenizer's.
    """
    import tensorflow as tf

    from keras_bpe.pipelines.pack_in_graph import pack_dataset

    core = core_of(tokenizer)
    packing = Packing.of(
        core,
        sequence_length,
        add_start_token=add_start_token,
        add_end_token=add_end_token,
        start_token_id=start_token_id,
        end_token_id=end_token_id,
        drop_remainder=drop_remainder,
    )
    codec = DocumentCodec.of(document_codec or core.document_codec)
    reading = Reading(text_key, codec, input_format, encoding)
    packer = Packer(core, packing)
    if isinstance(dataset, tf.data.Dataset):
        return pack_dataset(dataset, packer, reading.key)

    next_pass = _passes(dataset, partial(read_documents, dataset, **vars(reading)))
    shape = [None, packing.sequence_length]
    matrices = tf.data.Dataset.from_generator(
        lambda: map(for_fit, _rows(next_pass(), packer)),
        output_signature=for_fit(
            {name: tf.TensorSpec(shape, dtype) for name, dtype in FIELD_TYPES.items()}
        ),
    )
    return matrices.prefetch(1).unbatch()


def _passes(source: Source, read: Callable[[], Iterator[bytes]]) -> Callable[[], Iterator[bytes]]:
    """Reads the first document at once, so that a wrong source fails now and not inside `fit`."""
    first_pass = read()
    unused = [chain(list(islice(first_pass, 1)), first_pass)]

    def next_pass() -> Iterator[bytes]:
        if unused:
            return unused.pop()
        if isinstance(source, Iterator) or hasattr(source, "read"):
            raise ValueError("An iterator can be read only once. Pack a list, path or dataset.")
        return read()

    return next_pass


def _rows(documents: Iterable[bytes], packer: Packer) -> Iterator[Fields]:
    packing, length = packer.packing, packer.packing.sequence_length
    rest = EMPTY_STREAM
    for stream in ahead(map(packer.stream, batches(documents))):
        rest = TokenStream.joined([rest, stream])
        if ready := max(0, len(rest) - 1) // length:  # A row waits for its last label.
            yield packing.rows(rest, 0, ready)
            rest = rest.part(ready * length, len(rest))
    if last := packing.row_count(len(rest)):
        yield packing.rows(rest, 0, last)

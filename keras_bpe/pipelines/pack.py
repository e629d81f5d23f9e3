"""Packs documents into fixed rows, as a `tf.data` pipeline."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING

from keras_bpe.core.packing import (
    Packer,
    Packing,
)
from keras_bpe.core.tokenizer import Tokenizer, core_of
from keras_bpe.documents import DocumentCodec, Source, read_documents
from keras_bpe.documents.options import InputFormat, Reading
from keras_bpe.layers.byte_pair_tokenizer import BytePairTokenizer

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

    from keras_bpe.pipelines.packed_dataset import pack_dataset, pack_documents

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
    read = partial(read_documents, dataset, **vars(reading))
    return pack_documents(_passes(dataset, read), packer)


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

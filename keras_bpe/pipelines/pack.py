"""Packs documents into fixed rows, as a `tf.data` pipeline."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import Unpack

import tensorflow as tf

from keras_bpe.core.chat_packing import ChatPacker
from keras_bpe.core.pack_options import PackOptions, job_for
from keras_bpe.core.tokenizer import Tokenizer, core_of
from keras_bpe.documents import Reading, Source, read_documents
from keras_bpe.layers.byte_pair_tokenizer import BytePairTokenizer
from keras_bpe.pipelines.packed_dataset import pack_conversations, pack_dataset, pack_documents
from keras_bpe.tensors.arrays import on_cpu


@on_cpu
def pack(
    dataset: Source,
    tokenizer: Tokenizer | BytePairTokenizer,
    sequence_length: int,
    **options: Unpack[PackOptions],
) -> tf.data.Dataset:
    """Returns unbatched `(x, labels, sample_weight)` rows that hold each token once, in order.

    `x` has `token_ids`, `padding_mask`, `segment_ids` and `positions`. A label is the next token,
    and has weight 1 if that is in the same document. The tokenizer's own length, end options and
    `allowed_special` do not apply.

    Args:
        dataset: A `tf.data.Dataset` of documents, or anything else that `train` reads.
        tokenizer: Gives the ids.
        sequence_length: The length of a row.
        add_start_token: Puts the start id before each document. By default it does where the
            tokenizer puts one before a text, as Llama's and Gemma's do.
        add_end_token: Puts the end id after each document, as by default.
        start_token_id: Replaces the tokenizer's.
        end_token_id: Replaces the tokenizer's.
        drop_remainder: Drops a last row that would need padding.
        allowed_special: The control tokens that a document can give: `"none"` (the default),
            `"all"` or a collection.
        text_key, input_format, encoding, on_error: As in `train`.
        document_codec: Reads files as bundles of documents. The default is the tokenizer's.
        chat: The records are conversations, under `"messages"` unless `text_key` says otherwise.
            Each lies whole within one row, and only the assistant's tokens have weight.
        too_long: What becomes of a conversation that is longer than a row. With `"cut"` it
            loses its oldest exchanges, as in `encode_chat`. With `"drop"` it is left out.
        tools, trusted_roles, template_variables, date: As in `Tokenizer.encode_chat`.
    """
    reading, packer = job_for(core_of(tokenizer), sequence_length, options)
    if isinstance(packer, ChatPacker):
        return pack_conversations(_passes(dataset, reading), packer)
    if isinstance(dataset, tf.data.Dataset):
        return pack_dataset(dataset, packer, reading.field)
    return pack_documents(_passes(dataset, reading), packer)


def _passes(source: Source, reading: Reading) -> Callable[[], Iterator[bytes]]:
    """Reads the first document at once, so that a wrong source fails now and not inside `fit`."""
    first_pass = read_documents(source, reading)
    if (first := next(first_pass, None)) is None:
        raise ValueError("The corpus has no documents. Check the path, or the filter before it.")
    unused = [chain([first], first_pass)]

    def next_pass() -> Iterator[bytes]:
        if unused:
            return unused.pop()
        if isinstance(source, Iterator) or hasattr(source, "read"):
            raise ValueError("An iterator can be read only once. Pack a list, path or dataset.")
        return read_documents(source, reading)

    return next_pass

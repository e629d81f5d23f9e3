"""Packs documents into fixed rows, as a `tf.data` pipeline."""

import datetime
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any, Literal

import tensorflow as tf

from keras_bpe.core.chat_packing import ChatPacker, ChatSettings, TooLong, packer_for
from keras_bpe.core.tokenizer import Tokenizer, core_of
from keras_bpe.documents import DocumentCodec, Source, read_documents
from keras_bpe.documents.options import InputFormat, Reading
from keras_bpe.layers.byte_pair_tokenizer import BytePairTokenizer
from keras_bpe.pipelines.packed_dataset import pack_conversations, pack_dataset, pack_documents
from keras_bpe.spec import checks
from keras_bpe.tensors.arrays import on_cpu


@on_cpu
def pack(
    dataset: Source,
    tokenizer: Tokenizer | BytePairTokenizer,
    sequence_length: int,
    *,
    add_start_token: bool | None = None,
    add_end_token: bool = True,
    start_token_id: int | None = None,
    end_token_id: int | None = None,
    drop_remainder: bool = False,
    text_key: str | None = None,
    document_codec: DocumentCodec | str | None = None,
    input_format: InputFormat | None = None,
    encoding: str | None = None,
    chat: bool = False,
    too_long: TooLong = "raise",
    on_error: Literal["raise", "skip"] = "raise",
    tools: Sequence[Mapping[str, Any]] | None = None,
    trusted_roles: Iterable[str] | None = None,
    template_variables: Mapping[str, Any] | None = None,
    date: datetime.date | str | None = None,
) -> tf.data.Dataset:
    """Returns unbatched `(x, labels, sample_weight)` rows that hold each token once, in order.

    `x` has `token_ids`, `padding_mask`, `segment_ids` and `positions`. A label is the next token,
    and has weight 1 if that is in the same document. Text that spells a special token is ordinary
    text, and the tokenizer's own length and end options do not apply.

    Args:
        dataset: A `tf.data.Dataset` of documents, or anything else that `train` reads.
        tokenizer: Gives the ids.
        sequence_length: The length of a row.
        add_start_token: Puts the start id before each document. By default it does where the
            tokenizer puts one before a text, as Llama's and Gemma's do.
        add_end_token: Puts the end id after each document.
        start_token_id: Replaces the tokenizer's.
        end_token_id: Replaces the tokenizer's.
        drop_remainder: Drops a last row that would need padding.
        text_key: As in `train`, like `input_format` and `encoding`.
        document_codec: Reads files as bundles of documents. The default is the tokenizer's.
        chat: The records are conversations, under `"messages"` unless `text_key` says otherwise.
            Each lies whole within one row, and only the assistant's tokens have weight.
        too_long: What becomes of a conversation that is longer than a row. With `"cut"` it
            loses its oldest exchanges, as in `encode_chat`. With `"drop"` it is left out.
        on_error: As in `Tokenizer.encode_chat`, like the options that follow it.
    """
    core = core_of(tokenizer)
    codec = None if chat else DocumentCodec.of(document_codec or core.document_codec)
    reading = Reading(text_key, codec, input_format, encoding, checks.flag("chat", chat))
    read = partial(read_documents, dataset, **vars(reading))
    packer = packer_for(
        core,
        sequence_length,
        chat,
        ChatSettings(too_long, on_error, tools, trusted_roles, template_variables, date),
        add_start_token=add_start_token,
        add_end_token=add_end_token,
        start_token_id=start_token_id,
        end_token_id=end_token_id,
        drop_remainder=drop_remainder,
    )
    if isinstance(packer, ChatPacker):
        return pack_conversations(_passes(dataset, read), packer)
    if isinstance(dataset, tf.data.Dataset):
        return pack_dataset(dataset, packer, reading.key)
    return pack_documents(_passes(dataset, read), packer)


def _passes(source: Source, read: Callable[[], Iterator[bytes]]) -> Callable[[], Iterator[bytes]]:
    """Reads the first document at once, so that a wrong source fails now and not inside `fit`."""
    first_pass = read()
    if (first := next(first_pass, None)) is None:
        raise ValueError("The corpus has no documents. Check the path, or the filter before it.")
    unused = [chain([first], first_pass)]

    def next_pass() -> Iterator[bytes]:
        if unused:
            return unused.pop()
        if isinstance(source, Iterator) or hasattr(source, "read"):
            raise ValueError("An iterator can be read only once. Pack a list, path or dataset.")
        return read()

    return next_pass

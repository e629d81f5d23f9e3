"""Packs documents into fixed rows, as a `tf.data` pipeline."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from keras_bpe.core.tokenizer import Tokenizer, core_of
from keras_bpe.documents import DocumentCodec, Source, read_documents
from keras_bpe.documents.sources import text_of
from keras_bpe.layers.byte_pair_tokenizer import BytePairTokenizer
from keras_bpe.pipelines.packing import Packing

if TYPE_CHECKING:
    import tensorflow as tf

_DOCUMENTS_AT_ONCE = 128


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
    text_key: str = "text",
    document_codec: DocumentCodec | str | None = None,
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
        text_key: Where the text is in JSON lines, in dicts and in a DataFrame.
        document_codec: Reads files as streams of documents. The default is the tokenizer's.
    """
    import tensorflow as tf

    from keras_bpe.pipelines import rows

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
    if isinstance(dataset, tf.data.Dataset):
        documents = _unbatched(dataset, text_key)
    else:
        documents = _read(dataset, text_key, codec)
    packer = rows.Packer(core, packing)

    def cut(rest: Any, stream: Any) -> Any:
        rest, fields = rows.cut(tf.concat([rest, stream], axis=0), packing.sequence_length)
        return rest, rows.for_fit(fields)

    unconverted = tf.autograph.experimental.do_not_convert
    return (
        documents.batch(_DOCUMENTS_AT_ONCE)
        .map(unconverted(lambda batch: packer.stream(batch)), tf.data.AUTOTUNE, deterministic=True)
        .concatenate(tf.data.Dataset.from_tensors(rows.ending(packing)))
        .scan(tf.zeros([0, 2], tf.int32), unconverted(cut))
        .unbatch()
    )


def _unbatched(dataset: Any, text_key: str) -> Any:
    import tensorflow as tf

    spec = text_of(dataset.element_spec, text_key)
    if getattr(spec, "dtype", None) != tf.string:
        raise TypeError(f"Expected a dataset of strings. Map it to its text. It holds {spec}.")

    @tf.autograph.experimental.do_not_convert
    def flattened(element: Any) -> Any:
        texts = text_of(element, text_key)
        return tf.reshape(getattr(texts, "flat_values", texts), [-1])

    return dataset.map(flattened).unbatch()


def _read(source: Source, text_key: str, codec: DocumentCodec | str | None) -> Any:
    import tensorflow as tf

    # The first document is read here, so that a wrong source fails now and not inside `fit`.
    first_pass = read_documents(source, text_key=text_key, codec=codec)
    unused = [chain(list(islice(first_pass, 1)), first_pass)]

    def documents() -> Iterator[bytes]:
        if unused:
            return unused.pop()
        if isinstance(source, Iterator) or hasattr(source, "read"):
            raise ValueError("An iterator can be read only once. Pack a list, path or dataset.")
        return read_documents(source, text_key=text_key, codec=codec)

    return tf.data.Dataset.from_generator(documents, output_signature=tf.TensorSpec([], tf.string))

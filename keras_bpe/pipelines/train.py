"""From documents to a trained tokenizer."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from keras_bpe.core.tokenizer import Tokenizer
from keras_bpe.documents import DocumentCodec, Reading, Source, read_documents
from keras_bpe.documents.options import InputFormat
from keras_bpe.documents.skipping import OnError
from keras_bpe.layers.byte_pair_tokenizer import BytePairTokenizer
from keras_bpe.plumbing.addresses import PathLike
from keras_bpe.spec.checks import token_list
from keras_bpe.training.counting import checked_counts
from keras_bpe.training.progress import learn, watched
from keras_bpe.training.start import starting_point
from keras_bpe.training.trainer import DEFAULT_MAX_TOKEN_LENGTH, Trainer


def train(
    documents: Source,
    vocabulary_size: int,
    *,
    special_tokens: Iterable[str] | None = None,
    pattern: str | None = None,
    min_frequency: int = 1,
    max_token_length: int = DEFAULT_MAX_TOKEN_LENGTH,
    forced_tokens: Iterable[str] = (),
    continue_from: Tokenizer | BytePairTokenizer | PathLike | None = None,
    like: Tokenizer | BytePairTokenizer | PathLike | None = None,
    text_key: str | Sequence[str] | None = None,
    document_codec: DocumentCodec | str | None = None,
    input_format: InputFormat | None = None,
    encoding: str | None = None,
    on_error: OnError = "raise",
    progress: bool | None = None,
    report: bool = False,
    **options: Any,
) -> BytePairTokenizer:
    """Learns or continues a BPE tokenizer: the same one on every run, in any order of documents.

    Warns, and gives fewer tokens, if the corpus is too small for `vocabulary_size`.

    Args:
        documents: A file, folder, glob or address, a table, or a collection, iterator or dataset
            of texts and `Path`s. A file is one document, unless it holds records.
            A `Counter` of `bytes` is taken as pieces that are counted already.
        vocabulary_size: The number of ids, with the special tokens and the 256 bytes.
        special_tokens: They get the first ids. Text that spells one is trained on as text.
            Those with a usual name, such as `</s>`, get its role. A new vocabulary has
            `<|endoftext|>` by default.
        pattern: How text is cut before merging: `"gpt2"` (the default), `"digits"` (that, with
            digits one by one), `"cl100k"`, `"llama3"`, `"qwen"`, `"qwen3.5"`, `"o200k"`,
            `"tekken"`, `"deepseek"`, or a regex.
        min_frequency: A rarer pair is not merged.
        max_token_length: In bytes.
        forced_tokens: Texts that each become one token, by real merges.
        continue_from: A tokenizer, or its name, folder or file. It keeps its ids and its split.
        like: A tokenizer, or its name, folder or file. The new vocabulary gets its steps, added
            tokens, roles and templates, with new ids.
        text_key: Where the text is in records, dicts and tables. The default is `"text"`. Of
            several keys, each record uses the first that it fills.
        document_codec: Reads each file as a bundle of documents. The layer keeps the choice.
        input_format: The format of every file, whatever its name: `"text"`, `"jsonl"`, `"json"`,
            `"csv"`, `"tsv"`, `"parquet"` or `"arrow"`. With `"bytes"`, each is taken as it is.
        encoding: That of text, JSON and CSV files, if it is not UTF-8.
        on_error: With `"skip"`, a bad record or a text file that cannot be read is left out, and
            a warning at the end counts them.
        progress: Whether to show progress bars. By default, only on a terminal.
        report: Prints bytes per token, the longest tokens and the whitespace tokens.
        **options: Further options of `BytePairTokenizer`, such as `pad_token`.

    >>> tokenizer = train(["low lower lowest"], 259)
    >>> tokenizer.get_vocabulary()[257:]
    ['lo', 'low']
    """
    first = starting_point(pattern, special_tokens, continue_from, like)
    options["document_codec"] = document_codec
    BytePairTokenizer(first, **options)  # A wrong option should not cost a whole run.
    trainer = Trainer(
        first,
        vocabulary_size,
        min_frequency=min_frequency,
        max_token_length=max_token_length,
        forced_tokens=token_list("forced_tokens", forced_tokens),
    )
    if isinstance(documents, Counter):
        counts = checked_counts(documents)
    else:
        reading = {"text_key": text_key, "input_format": input_format, "encoding": encoding}
        texts = read_documents(documents, Reading.of(reading | options | {"on_error": on_error}))
        counts = trainer.count(watched(texts, progress))
    trained = learn(trainer, counts, progress)
    if report:
        print(trained.report())
    return BytePairTokenizer(trained.spec, **options)

"""The arguments of the commands that read a whole corpus."""

import codecs
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import get_args

from keras_bpe.cli import arguments
from keras_bpe.documents.files import CorpusFile
from keras_bpe.documents.listing import find_files
from keras_bpe.documents.options import InputFormat, Reading, ReadingOptions
from keras_bpe.documents.reader import Reader
from keras_bpe.documents.skipping import OnError
from keras_bpe.plumbing.addresses import address_of


def add_corpus(parser: ArgumentParser, optional: bool = False) -> None:
    parser.add_argument(
        "corpus",
        nargs="*" if optional else "+",
        help="files, folders, globs or addresses such as s3://bucket/data. A file is one document, "
        "unless it holds records (JSON, CSV, Parquet, Arrow), and may be compressed. "
        "- is standard input",
    )
    group = parser.add_argument_group("reading")
    group.add_argument(
        "--text-key",
        action="append",
        help='where the text is in a record: "text" by default. Of several, the first that it has',
    )
    group.add_argument(
        "--input-format",
        choices=get_args(InputFormat),
        help="of every file, whatever its name. bytes takes each as it is, without decoding it",
    )
    group.add_argument("--input-encoding", help="of text, JSON and CSV files, if it is not UTF-8")
    group.add_argument(
        "--on-error",
        choices=get_args(OnError),
        default="raise",
        help="skip leaves out bad records and text files that cannot be read, and reports them",
    )
    arguments.add_document_codec(parser, "read each file as a bundle of documents")


def add_beam(parser: ArgumentParser) -> None:
    """`options.beam` is `None`, or the list of all arguments after `--beam`."""
    parser.add_argument(
        "--beam",
        nargs="*",
        metavar="OPTION",
        help="run on Apache Beam. It comes last: all that follows is Beam's own options",
    )
    parser.set_defaults(takes_beam=True)


def reading_options(options: Namespace) -> ReadingOptions:
    with suppress(LookupError):
        name = codecs.lookup(getattr(options, "encoding", None) or "").name
        raise ValueError(
            f"--encoding is for a tiktoken rank file. For the corpus, give --input-encoding {name}."
        )
    return ReadingOptions(
        text_key=options.text_key,
        document_codec=options.document_codec,
        input_format=options.input_format,
        encoding=options.input_encoding,
        on_error=options.on_error,
    )


def reading(options: Namespace) -> Reading:
    return Reading.of(reading_options(options), getattr(options, "chat", False))


def files(options: Namespace) -> list[CorpusFile]:
    """Every file of the corpus, for work that reads a file more than once or elsewhere."""
    found = find_files(*(name for name in options.corpus if name != "-"), reading=reading(options))
    if "-" in options.corpus or any(file.size is None for file in found):
        raise ValueError("This needs files, not standard input or a pipe. Save the corpus first.")
    return found


def read(options: Namespace) -> Iterator[bytes]:
    """The documents. A mistyped path fails at once, not when its turn comes."""
    reader = Reader(reading(options))
    parts = [
        reader.nameless(sys.stdin.buffer) if name == "-" else reader.named(name)
        for name in options.corpus
    ]
    return reader.reported(chain.from_iterable(parts))


def check_output_is_outside(options: Namespace) -> None:
    """A second run would take the first one's output for documents."""
    output = _normalized(options.output)
    if any(output.is_relative_to(_normalized(name)) for name in options.corpus):
        raise ValueError(f"{options.output} is within the corpus. Write it elsewhere.")


def _normalized(name: str) -> Path:
    return Path(name) if address_of(name) else Path(name).resolve()

"""The arguments of the commands that read a whole corpus."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from keras_bpe import documents
from keras_bpe.cli import arguments


def add_corpus(parser: ArgumentParser, optional: bool = False) -> None:
    parser.add_argument(
        "corpus",
        nargs="*" if optional else "+",
        help="files, folders or globs. A file is one document, unless it is JSON lines or a codec "
        "stream, and may be gzipped. - is standard input",
    )
    parser.add_argument("--text-key", default="text", help="where the text is in JSON lines")
    arguments.add_document_codec(parser, "read each file as a stream of documents")


def add_beam(parser: ArgumentParser) -> None:
    """`options.beam` is `None`, or the list of all arguments after `--beam`."""
    parser.add_argument(
        "--beam",
        nargs="*",
        metavar="OPTION",
        help="run on Apache Beam. It comes last: all that follows is Beam's own options",
    )
    parser.set_defaults(takes_beam=True)


def reading_options(options: Namespace) -> dict[str, Any]:
    return {"text_key": options.text_key, "codec": options.document_codec}


def files(options: Namespace) -> list[Path]:
    """Every file of the corpus, for work that reads a file more than once or elsewhere."""
    found = [file for name in options.corpus if name != "-" for file in documents.find_files(name)]
    if "-" in options.corpus or not all(file.is_file() for file in found):
        raise ValueError("This needs files, not standard input or a pipe. Save the corpus first.")
    return found


def read(options: Namespace) -> Iterator[bytes]:
    """The documents. A mistyped path fails at once, not when its turn comes."""
    sources = [
        documents.read_documents(
            sys.stdin.buffer if name == "-" else name, **reading_options(options)
        )
        for name in options.corpus
    ]
    return (document for source in sources for document in source)


def check_output_is_outside(options: Namespace) -> None:
    """A second run would take the first one's output for documents."""
    output = Path(options.output).resolve()
    if any(output.is_relative_to(Path(name).resolve()) for name in options.corpus):
        raise ValueError(f"{options.output} is within the corpus. Write it elsewhere.")

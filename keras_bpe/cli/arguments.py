"""The arguments that several commands share."""

import codecs
import os
import sys
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any, BinaryIO

from keras_bpe.core.tokenizer import Tokenizer
from keras_bpe.documents.codec import MODES, DocumentCodec
from keras_bpe.plumbing.errors import errors_naming
from keras_bpe.spec import checks


def add_model(parser: ArgumentParser) -> None:
    parser.add_argument("model", help="a name on huggingface.co, a folder or a file")
    group = parser.add_argument_group("loading")
    group.add_argument("--revision", help="the hub branch, tag or commit")
    group.add_argument("--subfolder", help="where in the repository or folder the tokenizer is")
    group.add_argument("--cache-dir", help="where to keep the hub's files")
    group.add_argument("--encoding", help="for a tiktoken rank file: a known encoding's name")
    group.add_argument(
        "--pattern", help="or else its split, or that of another format: a family's name or a regex"
    )
    group.add_argument(
        "--special-token", action="append", help="and its special tokens, in order (repeatable)"
    )


def add_files(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-f", "--file", action="append", default=[], help="read this file, or - (repeatable)"
    )


def add_document_codec(parser: ArgumentParser, help: str) -> None:
    modes = "{" + ",".join(MODES) + "}"
    parser.add_argument("--document-codec", type=DocumentCodec, metavar=modes, help=help)


def add_texts(parser: ArgumentParser) -> None:
    parser.add_argument("text", nargs="*", help="without text or files, standard input is read")
    add_files(parser)
    parser.add_argument("--lines", action="store_true", help="each line of a file is one text")
    add_allowed_special(parser)


def add_allowed_special(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--allowed-special",
        action="append",
        metavar="TOKEN",
        help='"all", "none", or a token to recognise (repeatable). By default special tokens are '
        "recognised, and a text that spells a chat marker is refused",
    )


def add_template(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--add-special-tokens",
        action=BooleanOptionalAction,
        help="add the model's tokens around each text, as by default",
    )
    parser.add_argument("--add-start-token", action="store_true", help="begin with the start token")
    parser.add_argument("--add-end-token", action="store_true", help="finish with the end token")


def template_options(options: Namespace) -> dict[str, Any]:
    names = "add_special_tokens", "add_start_token", "add_end_token"
    return {name: value for name in names if (value := getattr(options, name)) is not None}


def loading_options(options: Namespace) -> dict[str, Any]:
    checks.single_tokens(options.special_token or ())
    return {
        "revision": options.revision,
        "subfolder": options.subfolder,
        "cache_dir": options.cache_dir,
        "encoding": options.encoding,
        "pattern": options.pattern,
        "special_tokens": options.special_token,
    }


def load_tokenizer(options: Namespace, **settings: Any) -> Tokenizer:
    return Tokenizer.from_pretrained(options.model, **loading_options(options), **settings)


def allowed_special(options: Namespace) -> dict[str, Any]:
    """The option of that name, unless it is left to the model's files."""
    if not (named := options.allowed_special):
        return {}
    return {"allowed_special": named[0] if named in (["auto"], ["all"], ["none"]) else named}


def open_files(names: list[str], or_stdin: bool) -> Iterator[tuple[str, BinaryIO]]:
    if or_stdin and not names:
        names = ["-"]
    for name in names:
        with nullcontext(sys.stdin.buffer) if name == "-" else open(name, "rb") as file:
            yield "standard input" if name == "-" else name, file


def read_texts(options: Namespace, codec: DocumentCodec | None = None) -> Iterator[bytes]:
    """A file is one text, byte for byte, unless `--lines` or a codec is given."""
    if codec and options.lines:
        raise ValueError("--lines and --document-codec both cut files into texts. Choose one.")
    if file_name := next(filter(os.path.isfile, options.text), None):
        raise ValueError(
            f"An argument is a text, but {file_name!r} names a file. To read that, use --file. If "
            "the name is the text, pass it on standard input."
        )
    yield from map(os.fsencode, options.text)
    for name, file in open_files(options.file, or_stdin=not options.text):
        if codec:
            with errors_naming(name):
                yield from codec.decode(file)
        elif options.lines:
            yield from (line.removesuffix(b"\n").removesuffix(b"\r") for line in without_bom(file))
        else:
            yield file.read()


def without_bom(lines: Iterator[bytes]) -> Iterator[bytes]:
    for number, line in enumerate(lines):
        yield line if number else line.removeprefix(codecs.BOM_UTF8)

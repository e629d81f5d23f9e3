"""`keras-bpe decode`."""

import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from keras_bpe.cli import arguments
from keras_bpe.cli.output import json_line


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_model(parser)
    parser.add_argument(
        "ids",
        nargs="*",
        help="one text's ids. A file or standard input has one text a line: what encode writes, "
        "a JSON list, or bare numbers",
    )
    arguments.add_files(parser)
    parser.add_argument("--skip-special-tokens", action="store_true", help="leave them out")
    arguments.add_document_codec(parser, "write a bundle in which each end token ends a document")
    parser.add_argument("--raw", action="store_true", help="write the exact bytes, not JSON")


def run(options: Namespace) -> None:
    tokenizer = arguments.load_tokenizer(options)
    codec = options.document_codec
    known = {id for id, token in enumerate(tokenizer.get_vocabulary()) if token}
    rows: Iterable[list[int]] = (_parse(place, line, known) for place, line in _lines(options))
    if codec:
        rows = _documents(rows, tokenizer.end_token_id)
    for ids in rows:
        if codec or options.raw:
            data = tokenizer.decode_bytes(ids, options.skip_special_tokens)
            sys.stdout.buffer.write(codec.encode([data]) if codec else data)
        else:
            print(json_line({"text": tokenizer.decode(ids, options.skip_special_tokens)}))


def _documents(rows: Iterable[list[int]], end_id: int | None) -> Iterator[list[int]]:
    """Cuts the ids at each end id, wherever the lines end."""
    if end_id is None:
        raise ValueError("--document-codec needs an end token, and this tokenizer has none.")
    document: list[int] = []
    for id in chain.from_iterable(rows):
        if id == end_id:
            yield document
            document = []
        else:
            document.append(id)
    if document:
        raise ValueError(f"The last document is cut off: the ids must finish with {end_id}.")


def _lines(options: Namespace) -> Iterator[tuple[str, str]]:
    if options.ids:
        yield "the arguments", " ".join(options.ids)
    for name, file in arguments.open_files(options.file, or_stdin=not options.ids):
        for number, line in enumerate(arguments.without_bom(file), 1):
            if line.strip():
                yield f"{name}, line {number}", line.decode(errors="replace").strip()


def _parse(place: str, line: str, known: set[int]) -> list[int]:
    bare = not line.startswith(("[", "{"))
    try:
        ids: Any = list(map(int, line.replace(",", " ").split())) if bare else json.loads(line)
    except (ValueError, RecursionError):
        ids = None
    ids = ids.get("ids") if isinstance(ids, dict) else ids
    if not isinstance(ids, list) or any(type(id) is not int for id in ids):
        raise ValueError(
            f'{place}: expected ids in UTF-8, such as {{"ids": [1, 2]}}, [1, 2] or 1 2. '
            f"Received: {line!r:.60}"
        )
    if unknown := set(ids) - known:
        raise ValueError(f"{place}: no token has the id {min(unknown)}. Is this the right model?")
    return ids

"""`keras-bpe count`."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator

from keras_bpe.cli import arguments, corpus
from keras_bpe.cli.output import json_line, report
from keras_bpe.documents.batches import batches
from keras_bpe.documents.listing import find_files
from keras_bpe.documents.reader import Reader


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_model(parser)
    corpus.add_corpus(parser, optional=True)
    arguments.add_allowed_special(parser)
    arguments.add_template(parser)
    parser.add_argument("--json", action="store_true", help="write one JSON object")


def run(options: Namespace) -> int:
    """As `wc` does, it goes on after a file that cannot be read, and then fails."""
    reader = Reader(corpus.reading(options))
    tokenizer = arguments.load_tokenizer(
        options,
        **arguments.allowed_special(options),
        **arguments.template_options(options),
    )
    counts: list[tuple[str, int]] = []
    errors: list[Exception] = []
    for name, texts in _files(options.corpus or ["-"], reader, errors):
        try:
            skipped_before = len(reader.skipped)
            sizes = [int(tokenizer.count(batch).sum()) for batch in batches(texts)]
            if sizes or len(reader.skipped) == skipped_before:
                counts.append((name, sum(sizes)))
        except (ValueError, OSError) as error:
            errors.append(error)
    for failure in errors:
        report("error", failure)
    total = sum(tokens for _, tokens in counts)
    reader.skipped.report(is_anything_left=bool(counts))
    if options.json:
        files = [{"file": name, "tokens": tokens} for name, tokens in counts]
        print(json_line({"files": files, "total": total}))
    elif counts and not options.corpus:
        print(total)
    else:
        _print_table([*counts, ("total", total)] if len(counts) + len(errors) > 1 else counts)
    return 1 if errors else 0


def _files(
    names: list[str], reader: Reader, errors: list[Exception]
) -> Iterator[tuple[str, Iterable[bytes]]]:
    """Each file's name and its documents, which are yet to be read."""
    for name in names:
        try:
            if name == "-":
                yield name, reader.nameless(sys.stdin.buffer)
            else:
                files = find_files(name, reading=reader.reading)
                yield from ((str(file), reader.file(file)) for file in files)
        except (ValueError, OSError, ImportError) as error:
            errors.append(error)


def _print_table(counts: list[tuple[str, int]]) -> None:
    width = max((len(str(tokens)) for _, tokens in counts), default=0)
    for name, tokens in counts:
        print(f"{tokens:>{width}}", name if name.isprintable() else ascii(name))

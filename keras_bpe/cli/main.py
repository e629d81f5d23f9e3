"""Parses the command line, and turns expected errors into one line."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import metadata
from typing import Any

from keras_bpe.cli import check, convert, decode, encode, explain, export, pack, train

_COMMANDS = (encode, decode, explain, check, convert, train, pack, export)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="keras-bpe", description="Exact BPE tokenization.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {_version()}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND", parser_class=_CommandParser)
    for module in _COMMANDS:
        name, summary = module.__name__.rpartition(".")[2], module.__doc__
        command = commands.add_parser(name, help=summary, description=summary)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    options = parser.parse_args(arguments)

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _report("warning", message)
            status = options.run(options) or 0
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # The reader, such as `head`, has what it wanted.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (ValueError, OSError, ImportError) as error:
        _report("error", error)
        return 1
    except KeyboardInterrupt:
        return 130


class _CommandParser(argparse.ArgumentParser):
    """Lets options stand between the model and the texts, and leaves Beam its own."""

    _intermixing = False

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        if self._intermixing:  # Intermixed parsing calls back here.
            return super().parse_known_args(args, namespace)
        self._intermixing = True
        if not (self.get_default("takes_beam") and "--beam" in args):
            return self.parse_known_intermixed_args(args, namespace)
        at = args.index("--beam")
        options, unknown = self.parse_known_intermixed_args(args[:at], namespace)
        options.beam = args[at + 1 :]
        return options, unknown


def _version() -> str:
    try:
        return metadata.version("keras-bpe")
    except metadata.PackageNotFoundError:
        return "(not installed: run from its sources)"


def _report(kind: str, message: object) -> None:
    print(f"keras-bpe: {kind}: {message}", file=sys.stderr)

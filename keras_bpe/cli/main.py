"""Parses the command line, and turns expected errors into one line."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from keras_bpe.cli.output import report

# Each is a module of this package, with `add_arguments` and `run`. Only the chosen one is imported.
_COMMANDS = {
    "encode": "Write the ids of each text as a JSON line.",
    "decode": "Write the text of each list of ids as a JSON line.",
    "count": "Count the tokens of each file, and of all.",
    "explain": "Show each text as a table of piece, placeholder, token and id.",
    "check": "Say what a model's files give and what its tokenizer loses, and round-trip files.",
    "convert": "Write a tokenizer of any format as tokenizer.json.",
    "train": "Learn a BPE tokenizer from documents, or continue one, and save it.",
    "prune": "Keep the tokens that a corpus needs, save that tokenizer, and report the cost.",
    "pack": "Pack a corpus into rows for training, in shards. A rerun resumes.",
    "export": "Write a tokenizer as a SavedModel for TensorFlow Serving.",
}
# TensorFlow logs to standard error, and looks for a GPU, unless it is told not to beforehand.
_QUIET = {"TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "0", "CUDA_VISIBLE_DEVICES": "-1"}


def command() -> int:
    """The entry point: `main`, in a process of its own."""
    for name, value in _QUIET.items():
        os.environ.setdefault(name, value)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # They would spin, and none is used.
    return main()


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="keras-bpe", description="Exact BPE tokenization.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(required=True, metavar="COMMAND", parser_class=_CommandParser)
    for name, summary in _COMMANDS.items():
        commands.add_parser(name, help=summary, description=summary).set_defaults(command=name)
    options = parser.parse_args(arguments)

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: report("warning", message)
            status = options.run(options) or 0
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # The reader, such as `head`, has what it wanted.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (ValueError, OSError, ImportError) as error:
        report("error", error)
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
        module = import_module(f"keras_bpe.cli.{self.get_default('command')}")
        module.add_arguments(self)
        self.set_defaults(run=module.run)
        if not (self.get_default("takes_beam") and "--beam" in args):
            return self.parse_known_intermixed_args(args, namespace)
        at = args.index("--beam")
        options, unknown = self.parse_known_intermixed_args(args[:at], namespace)
        options.beam = args[at + 1 :]
        return options, unknown


class _Version(argparse.Action):
    """Unlike argparse's own, it looks the version up only when asked, since that is slow."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib import metadata

        try:
            print(parser.prog, metadata.version("keras-bpe"))
        except metadata.PackageNotFoundError:
            print(parser.prog, "(not installed: run from its sources)")
        parser.exit()

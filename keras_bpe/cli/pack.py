"""`keras-bpe pack`."""

import json
import sys
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

from keras_bpe.cli import arguments, corpus
from keras_bpe.core.chat_packing import TooLong
from keras_bpe.formats.files import read_text
from keras_bpe.pipelines.shards import manifest
from keras_bpe.pipelines.shards.writing import write_shards

_AS_IN_PYTHON = (
    *("format", "rows_per_shard", "add_start_token", "add_end_token", "start_token_id"),
    *("end_token_id", "drop_remainder", "chat", "too_long", "template_variables", "date"),
)


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_model(parser)
    corpus.add_corpus(parser)
    add = parser.add_argument
    add("-o", "--output", required=True, help="a new folder or address, or one to resume")
    add(
        "--format",
        choices=tuple(manifest.FORMATS),
        default="npy",
        help="npy (the default) holds only the tokens and the documents' starts. tfrecord is "
        "larger and slower, for tools that need it",
    )
    add("--sequence-length", required=True, type=int, help="the length of a row")
    add(
        "--add-start-token",
        action=BooleanOptionalAction,
        help="put the start id before each document. By default, if the model's template has one",
    )
    add(
        "--add-end-token",
        action=BooleanOptionalAction,
        default=True,
        help="put the end id after each document (the default)",
    )
    add("--start-token-id", type=int, help="replaces the tokenizer's")
    add("--end-token-id", type=int, help="replaces the tokenizer's")
    add(
        "--allowed-special",
        action="append",
        metavar="TOKEN",
        help='"all", or a control token that documents can give (repeatable). By default none',
    )
    add("--drop-remainder", action="store_true", help="drop a last row that would need padding")
    add("--rows-per-shard", type=int, help="by default, as many as hold 8 million tokens")
    _add_chat(parser)
    corpus.add_beam(parser)


def run(options: Namespace) -> None:
    corpus.check_output_is_outside(options)
    files = corpus.files(options)
    template = options.chat_template and read_text(options.chat_template)
    named = {name: getattr(options, name) for name in _AS_IN_PYTHON}
    if options.trusted_role:
        named["trusted_roles"] = [role for role in options.trusted_role if role != "none"]
    written = write_shards(
        files,
        arguments.load_tokenizer(options, chat_template=template),
        options.sequence_length,
        options.output,
        beam_options=options.beam,
        **corpus.reading_options(options),
        **arguments.allowed_special(options),
        **named,
    )
    print(_summary(written), file=sys.stderr)


def _add_chat(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("conversations").add_argument
    add("--chat", action="store_true", help='each record is a conversation, under "messages"')
    add(
        "--too-long",
        choices=get_args(TooLong),
        default="raise",
        help="for one that fills over a row. cut drops its oldest exchanges",
    )
    add("--chat-template", type=Path, metavar="FILE", help="Jinja, which replaces the model's")
    add(
        "--trusted-role",
        action="append",
        help="may spell control tokens (repeatable). With `none`, a marker in a reply is text",
    )
    add(
        "--template-variables",
        type=_json_object,
        metavar="JSON",
        help="an object, for the template",
    )
    add("--date", help="what the template writes as today's date, such as 2025-01-31")


def _json_object(text: str) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(value := json.loads(text), dict):
            return value
    raise ArgumentTypeError('expected a JSON object, such as {"enable_thinking": false}')


def _summary(written: dict[str, Any]) -> str:
    counts = {name: written[name] for name in ("documents", "tokens", "rows")}
    counts["shards"] = len(written["shards"])
    if written.get("chat"):
        counts = {"conversations": counts.pop("documents"), **counts}
        counts |= {name: written[f"conversations_{name}"] for name in ("cut", "dropped", "skipped")}
    return ", ".join(f"{name}: {count:,}" for name, count in counts.items())

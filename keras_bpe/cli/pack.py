"""`keras-bpe pack`."""

import json
import sys
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

from keras_bpe.cli import arguments, corpus
from keras_bpe.core.chat_packing import ChatPacker, ChatSettings, TooLong, packer_for
from keras_bpe.core.packing import Packer
from keras_bpe.core.tokenizer import Tokenizer
from keras_bpe.documents.reader import Reader
from keras_bpe.formats.files import read_text
from keras_bpe.pipelines.shards import manifest
from keras_bpe.pipelines.shards.folder import ShardFolder
from keras_bpe.pipelines.shards.writing import write_shards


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
        "--pad-with-end-token",
        action=BooleanOptionalAction,
        default=True,
        help="where the model has no pad token (the default). Otherwise padding is id 0",
    )
    add("--drop-remainder", action="store_true", help="drop a last row that would need padding")
    add("--rows-per-shard", type=int, help="by default, as many as hold 8 million tokens")
    _add_chat(parser)
    corpus.add_beam(parser)


def run(options: Namespace) -> None:
    corpus.check_output_is_outside(options)
    files, reading = corpus.files(options), corpus.reading(options)
    tokenizer = arguments.load_tokenizer(
        options,
        chat_template=options.chat_template and read_text(options.chat_template),
        pad_with_end_token=options.pad_with_end_token,
    )
    packer = _packer(tokenizer, options)
    folder = ShardFolder.of(
        options.output,
        files,
        tokenizer,
        packer.packing,
        options.rows_per_shard,
        format=options.format,
        chat_settings=packer.describe() if isinstance(packer, ChatPacker) else None,
        **vars(reading),
    )
    if options.beam is None:
        write_shards(Reader(reading).files(files), packer, folder)
    else:
        from keras_bpe.pipelines import beam

        beam.write_shards(files, tokenizer, folder, options.beam, **reading.for_beam())
    print(_summary(manifest.read(folder.store)), file=sys.stderr)


def _add_chat(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("conversations").add_argument
    add("--chat", action="store_true", help='each record is a conversation, under "messages"')
    add(
        "--too-long",
        choices=get_args(TooLong),
        default="raise",
        help="for one that fills over a row. cut drops its oldest exchanges",
    )
    add("--on-error", choices=["raise", "skip"], default="raise", help="for a bad one")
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


def _packer(tokenizer: Tokenizer, options: Namespace) -> Packer | ChatPacker:
    names = "add_start_token", "add_end_token", "start_token_id", "end_token_id", "drop_remainder"
    framing = {name: getattr(options, name) for name in names}
    settings = ChatSettings(
        options.too_long,
        options.on_error,
        trusted_roles=options.trusted_role
        and [role for role in options.trusted_role if role != "none"],
        template_variables=options.template_variables,
        date=options.date,
    )
    if options.chat and options.beam is not None:
        raise ValueError("Conversations are packed on one machine. Leave out --beam.")
    return packer_for(tokenizer, options.sequence_length, options.chat, settings, **framing)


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

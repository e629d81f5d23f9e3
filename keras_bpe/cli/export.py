"""Write a tokenizer as a SavedModel for TensorFlow Serving."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from keras_bpe.cli import arguments
from keras_bpe.formats.files import blaming, decode_text, read_bytes
from keras_bpe.formats.json_values import parse_object
from keras_bpe.layers.chat_encoder import ChatEncoder
from keras_bpe.pipelines.serving import export


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_model(parser)
    parser.add_argument("output", help="a folder; TensorFlow Serving expects one such as NAME/1")
    parser.add_argument("--sequence-length", type=int, help="truncate and pad rows to this length")
    parser.add_argument(
        "--add-special-tokens", action="store_true", help="add the model's tokens around each text"
    )
    parser.add_argument("--add-start-token", action="store_true", help="begin with the start token")
    parser.add_argument("--add-end-token", action="store_true", help="finish with the end token")
    parser.add_argument(
        "--chat-template",
        type=Path,
        metavar="FILE",
        help="replaces the model's: the declarative form in a .json file, or else Jinja",
    )


def run(options: Namespace) -> None:
    template = options.chat_template and _read_template(options.chat_template)
    tokenizer = arguments.load_tokenizer(
        options,
        sequence_length=options.sequence_length,
        add_special_tokens=options.add_special_tokens,
        add_start_token=options.add_start_token,
        add_end_token=options.add_end_token,
    )
    export(tokenizer if template is None else ChatEncoder(tokenizer, template), options.output)


def _read_template(path: Path) -> str | dict[str, Any]:
    with blaming(path):
        data = read_bytes(path)
        return parse_object(data) if path.suffix.lower() == ".json" else decode_text(data)

"""`keras-bpe export`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from keras_bpe.cli import arguments
from keras_bpe.formats.files import read_bytes
from keras_bpe.plumbing.errors import decode_text, errors_naming
from keras_bpe.plumbing.json_values import parse_object


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_model(parser)
    parser.add_argument("output", help="a folder; TensorFlow Serving expects one such as NAME/1")
    parser.add_argument("--sequence-length", type=int, help="truncate and pad rows to this length")
    arguments.add_allowed_special(parser)
    arguments.add_template(parser)
    parser.add_argument(
        "--engine",
        choices=["graph", "native"],
        default="graph",
        help="native is faster, but loads only after `import keras_bpe`",
    )
    parser.add_argument(
        "--chat-template",
        type=Path,
        metavar="FILE",
        help="replaces the model's: the declarative form in a .json file, or else Jinja",
    )


def run(options: Namespace) -> None:
    # These import Keras, for which `--help` and a wrong argument should not wait.
    from keras_bpe.layers.chat_encoder import ChatEncoder
    from keras_bpe.pipelines.serving import export

    template = options.chat_template and _read_template(options.chat_template)
    length = {} if options.sequence_length is None else {"sequence_length": options.sequence_length}
    tokenizer = arguments.load_tokenizer(
        options,
        **length,
        **arguments.allowed_special(options),
        **arguments.template_options(options),
    )
    exported = tokenizer if template is None else ChatEncoder(tokenizer, template)
    export(exported, options.output, engine=options.engine)


def _read_template(path: Path) -> str | dict[str, Any]:
    with errors_naming(path):
        data = read_bytes(path)
        return parse_object(data) if path.suffix.lower() == ".json" else decode_text(data)

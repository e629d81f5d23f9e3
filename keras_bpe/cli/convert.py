"""`keras-bpe convert`."""

from argparse import ArgumentParser, Namespace

from keras_bpe import formats
from keras_bpe.cli import arguments


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_model(parser)
    parser.add_argument(
        "output", help="a .json file, or a folder, which also gets tokenizer_config.json"
    )


def run(options: Namespace) -> None:
    spec = arguments.load_tokenizer(options).spec
    is_file = options.output.lower().endswith(".json")
    (formats.save_tokenizer_json if is_file else formats.save_folder)(spec, options.output)

"""Write a tokenizer of any format as tokenizer.json."""

import warnings
from argparse import ArgumentParser, Namespace

from keras_bpe import formats
from keras_bpe.cli import arguments


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_model(parser)
    parser.add_argument(
        "output", help="a .json file, or a folder, which also gets tokenizer_config.json"
    )


def run(options: Namespace) -> None:
    loaded = formats.load(options.model, **arguments.loading_options(options))
    for conflict in loaded.conflicts:
        warnings.warn(conflict, stacklevel=1)
    is_file = options.output.lower().endswith(".json")
    (formats.save_tokenizer_json if is_file else formats.save_folder)(loaded.spec, options.output)

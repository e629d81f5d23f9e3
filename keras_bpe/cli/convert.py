"""`keras-bpe convert`."""

from argparse import ArgumentParser, Namespace

from keras_bpe.cli import arguments
from keras_bpe.core.vocabulary import setup_of
from keras_bpe.formats.saving import save_tokenizer_json


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_model(parser)
    parser.add_argument(
        "output", help="a .json file, or a folder, which also gets tokenizer_config.json"
    )


def run(options: Namespace) -> None:
    tokenizer = arguments.load_tokenizer(options)
    if options.output.lower().endswith(".json"):
        save_tokenizer_json(setup_of(tokenizer).spec, options.output)
    else:
        tokenizer.save_pretrained(options.output)

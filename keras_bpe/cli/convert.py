"""`keras-bpe convert`."""

from argparse import ArgumentParser, Namespace

from keras_bpe.cli import arguments, destination


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_model(parser)
    parser.add_argument(
        "output", help="a .json file, or a folder, which also gets tokenizer_config.json"
    )


def run(options: Namespace) -> None:
    destination.save(arguments.load_tokenizer(options), options.output)

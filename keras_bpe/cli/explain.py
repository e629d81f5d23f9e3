"""`keras-bpe explain`."""

from argparse import ArgumentParser, Namespace

from keras_bpe.cli import arguments


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_model(parser)
    arguments.add_texts(parser)


def run(options: Namespace) -> None:
    tokenizer = arguments.load_tokenizer(options, **arguments.allowed_special(options))
    for number, text in enumerate(arguments.read_texts(options)):
        if number:
            print()
        print(tokenizer.explain(text))

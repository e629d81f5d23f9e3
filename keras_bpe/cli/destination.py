"""Where a command writes a tokenizer: a folder, or a .json file."""

import os
from argparse import ArgumentParser

from keras_bpe.core.tokenizer import Tokenizer
from keras_bpe.core.vocabulary import setup_of
from keras_bpe.formats.saving import save_tokenizer_json
from keras_bpe.plumbing.addresses import local_output


def add_output(parser: ArgumentParser) -> None:
    parser.add_argument("-o", "--output", required=True, help="a folder, or a .json file")


def check(name: str) -> None:
    """A wrong destination should not cost a whole run."""
    output = local_output(name)
    if _is_file(name) and output.is_dir():
        raise IsADirectoryError(f"{output} is a folder. Name a file to write.")
    folder = output.absolute().parent if _is_file(name) else output.absolute()
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if not nearest.is_dir():
        raise NotADirectoryError(f"{nearest} is a file. Name a folder, or a .json file.")
    if not os.access(nearest, os.W_OK):
        raise PermissionError(f"{nearest} cannot be written to. Choose another output.")


def save(tokenizer: Tokenizer, name: str) -> None:
    if _is_file(name):
        save_tokenizer_json(setup_of(tokenizer).spec, name)
    else:
        tokenizer.save_pretrained(name)


def _is_file(name: str) -> bool:
    return name.lower().endswith(".json")

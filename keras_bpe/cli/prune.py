"""`keras-bpe prune`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from keras_bpe.cli import arguments, corpus, destination
from keras_bpe.core.vocabulary import with_spec
from keras_bpe.training.progress import watched
from keras_bpe.training.pruning import Pruner


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_model(parser)
    corpus.add_corpus(parser)
    destination.add_output(parser)
    parser.add_argument("--vocabulary-size", type=int, help="by default, all that the corpus uses")
    parser.add_argument("--quiet", action="store_true", help="show no progress and no report")


def run(options: Namespace) -> None:
    destination.check(options.output)
    corpus.check_output_is_outside(options)
    _check_original_stays(options)
    tokenizer = arguments.load_tokenizer(options)
    pruner = Pruner(tokenizer, options.vocabulary_size)
    pruner.count(watched(corpus.read(options), False if options.quiet else None))
    spec = pruner.pruned()
    destination.save(with_spec(tokenizer, spec), options.output)
    if not options.quiet:
        print(pruner.report(spec))


def _check_original_stays(options: Namespace) -> None:
    model, output = Path(options.model).resolve(), Path(options.output).resolve()
    folder = model.parent if model.is_file() else (model / (options.subfolder or "")).resolve()
    is_its_file = output.parent == folder and (output.is_file() or output.name == "tokenizer.json")
    if model.exists() and (output == folder or is_its_file):
        raise ValueError(
            f"{options.output} is where the model's own tokenizer is, which its weights and "
            "transfer_embeddings still need. Write the pruned one elsewhere."
        )

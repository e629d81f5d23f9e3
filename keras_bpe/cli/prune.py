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
    model, output = Path(options.model).resolve(), Path(options.output).resolve()
    if model.exists() and output in (
        model,
        model / "tokenizer.json",
        model.parent if model.is_file() else None,
    ):
        raise ValueError(
            f"{options.output} is where the model's own tokenizer is, which its weights and "
            "transfer_embeddings still need. Write the pruned one elsewhere."
        )
    tokenizer = arguments.load_tokenizer(options)
    pruner = Pruner(tokenizer, options.vocabulary_size)
    pruner.count(watched(corpus.read(options), False if options.quiet else None))
    spec = pruner.pruned()
    destination.save(with_spec(tokenizer, spec), options.output)
    if not options.quiet:
        print(pruner.report(spec))

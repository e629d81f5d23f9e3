"""`keras-bpe train`."""

import json
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Mapping

from keras_bpe.cli import corpus, destination
from keras_bpe.core.tokenizer import Tokenizer
from keras_bpe.formats import component_writing
from keras_bpe.training.progress import learn, watched
from keras_bpe.training.start import FAMILIES, starting_point
from keras_bpe.training.trainer import DEFAULT_MAX_TOKEN_LENGTH, Trainer


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    corpus.add_corpus(parser)
    destination.add_output(parser)
    add("--vocabulary-size", type=int, required=True, help="with special tokens and the 256 bytes")
    add("--special-token", action="append", help="in place of <|endoftext|> (repeatable)")
    add(
        "--no-special-tokens",
        dest="special_token",
        action="store_const",
        const=[],
        help="not even that",
    )
    add("--pattern", help=f"a regex, or one of {', '.join(FAMILIES)}. The default is gpt2")
    add("--min-frequency", type=int, default=1, help="a rarer pair is not merged")
    add("--max-token-length", type=int, default=DEFAULT_MAX_TOKEN_LENGTH, help="in bytes")
    add(
        "--forced-token",
        action="append",
        default=[],
        type=_with_escapes,
        help=r"make this one token. It takes JSON's escapes, such as \n (repeatable)",
    )
    add("--continue-from", metavar="MODEL", help="add to this tokenizer, and move none of its ids")
    add("--like", metavar="MODEL", help="take its steps, special tokens, roles and templates")
    add("--quiet", action="store_true", help="show no progress and no report")
    corpus.add_beam(parser)


def run(options: Namespace) -> None:
    destination.check(options.output)
    corpus.check_output_is_outside(options)
    start = starting_point(
        options.pattern, options.special_token, options.continue_from, options.like
    )
    component_writing.normalizer(start)  # One that cannot be saved should not cost a whole run.
    trainer = Trainer(
        start,
        options.vocabulary_size,
        min_frequency=options.min_frequency,
        max_token_length=options.max_token_length,
        forced_tokens=options.forced_token,
    )
    progress = False if options.quiet else None
    trained = learn(trainer, _count(trainer, options, progress), progress)
    destination.save(Tokenizer(trained.spec), options.output)
    if not options.quiet:
        print(trained.report())


def _count(trainer: Trainer, options: Namespace, progress: bool | None) -> Mapping[bytes, int]:
    if options.beam is None:
        return trainer.count(watched(corpus.read(options), progress))
    from keras_bpe.pipelines import beam

    files, reading = corpus.files(options), corpus.reading(options)
    return beam.count_pieces(files, trainer.start, options.beam, reading)


def _with_escapes(text: str) -> str:
    try:
        return json.loads('"' + text.replace('"', r"\"") + '"', strict=False)
    except ValueError:
        raise ArgumentTypeError(rf"{text!r} has an unknown escape. Write \ as \\.") from None

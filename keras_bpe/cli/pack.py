"""`keras-bpe pack`."""

import sys
from argparse import ArgumentParser, BooleanOptionalAction, Namespace

from keras_bpe.cli import arguments, corpus
from keras_bpe.core.packing import Packing
from keras_bpe.documents.reader import Reader
from keras_bpe.pipelines.shards import manifest
from keras_bpe.pipelines.shards.folder import ShardFolder
from keras_bpe.pipelines.shards.writing import write_shards


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_model(parser)
    corpus.add_corpus(parser)
    add = parser.add_argument
    add("-o", "--output", required=True, help="a new folder or address, or one to resume")
    add(
        "--format",
        choices=tuple(manifest.FORMATS),
        default="tfrecord",
        help="npy is far smaller and quicker: it holds only the tokens and the documents' starts",
    )
    add("--sequence-length", required=True, type=int, help="the length of a row")
    add("--add-start-token", action="store_true", help="put the start id before each document")
    add(
        "--add-end-token",
        action=BooleanOptionalAction,
        default=True,
        help="put the end id after each document (the default)",
    )
    add("--start-token-id", type=int, help="replaces the tokenizer's")
    add("--end-token-id", type=int, help="replaces the tokenizer's")
    add("--drop-remainder", action="store_true", help="drop a last row that would need padding")
    add("--rows-per-shard", type=int, help="by default, as many as hold 8 million tokens")
    corpus.add_beam(parser)


def run(options: Namespace) -> None:
    corpus.check_output_is_outside(options)
    files, reading = corpus.files(options), corpus.reading(options)
    tokenizer = arguments.load_tokenizer(options)
    packing = Packing.of(
        tokenizer,
        options.sequence_length,
        add_start_token=options.add_start_token,
        add_end_token=options.add_end_token,
        start_token_id=options.start_token_id,
        end_token_id=options.end_token_id,
        drop_remainder=options.drop_remainder,
    )
    folder = ShardFolder.of(
        options.output,
        files,
        tokenizer,
        packing,
        options.rows_per_shard,
        format=options.format,
        **vars(reading),
    )
    if options.beam is None:
        reader = Reader(reading)
        write_shards(reader.corpus([reader.files(files)]), tokenizer, folder)
    else:
        from keras_bpe.pipelines import beam

        beam.write_shards(files, tokenizer, folder, options.beam, **vars(reading))
    written = manifest.read(folder.store)
    counts = (f"{name}: {written[name]:,}" for name in ("documents", "tokens", "rows"))
    print(*counts, f"shards: {len(written['shards']):,}", sep=", ", file=sys.stderr)

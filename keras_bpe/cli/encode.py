"""Write the ids of each text as a JSON line."""

import json
from argparse import ArgumentParser, Namespace
from itertools import pairwise

from keras_bpe.cli import arguments
from keras_bpe.documents.batches import batches
from keras_bpe.layers.byte_pair_tokenizer import BytePairTokenizer
from keras_bpe.spec.markers import exposed_markers


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_model(parser)
    arguments.add_texts(parser)
    parser.add_argument(
        "--add-special-tokens", action="store_true", help="add the model's tokens around each text"
    )
    parser.add_argument("--add-start-token", action="store_true", help="begin with the start token")
    parser.add_argument("--add-end-token", action="store_true", help="finish with the end token")
    arguments.add_document_codec(
        parser, "read files as streams: each document is plain text, followed by the end token"
    )


def run(options: Namespace) -> None:
    codec = options.document_codec
    tokenizer = arguments.load_tokenizer(
        options,
        allowed_special=arguments.allowed_special(options, default="none" if codec else "all"),
        add_special_tokens=options.add_special_tokens,
        add_start_token=options.add_start_token,
        add_end_token=options.add_end_token or bool(codec),
    )
    if codec:
        markers = exposed_markers(tokenizer._spec, also=[tokenizer.end_token_id])
        tokenizer = tokenizer.with_special_tokens(markers)
    for batch in batches(arguments.read_texts(options, codec)):
        for ids in _rows(tokenizer, batch):
            print(json.dumps({"ids": ids}))


def _rows(tokenizer: BytePairTokenizer, texts: list[bytes]) -> list[list[int]]:
    if tokenizer.engine == "graph":
        return tokenizer(texts).to_list()
    ids, offsets = tokenizer.tokenize_to_numpy(texts)
    return [ids[start:end].tolist() for start, end in pairwise(offsets)]

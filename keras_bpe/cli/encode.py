"""`keras-bpe encode`."""

import json
from argparse import ArgumentParser, Namespace

from keras_bpe.cli import arguments
from keras_bpe.documents.batches import batches
from keras_bpe.spec.markers import exposed_markers


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_model(parser)
    arguments.add_texts(parser)
    arguments.add_template(parser)
    arguments.add_document_codec(
        parser, "read files as streams: each document is plain text, followed by the end token"
    )


def run(options: Namespace) -> None:
    codec = options.document_codec
    tokenizer = arguments.load_tokenizer(
        options,
        **arguments.allowed_special(options, default="none" if codec else None),
        **arguments.template_options(options),
    )
    if codec:
        markers = exposed_markers(tokenizer.spec, also=[tokenizer.end_token_id])
        tokenizer = tokenizer.with_special_tokens(markers, add_end_token=True)
    for batch in batches(arguments.read_texts(options, codec)):
        for ids in tokenizer.encode_batch(batch).to_list():
            print(json.dumps({"ids": ids}))

"""`keras-bpe encode`."""

import json
from argparse import ArgumentParser, Namespace

from keras_bpe.cli import arguments
from keras_bpe.core.packing import with_boundaries
from keras_bpe.documents.batches import batches


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_model(parser)
    arguments.add_texts(parser)
    arguments.add_template(parser)
    arguments.add_document_codec(
        parser, "read files as streams: each document is plain text, followed by the end token"
    )


def run(options: Namespace) -> None:
    codec = options.document_codec
    settings = arguments.allowed_special(options) | arguments.template_options(options)
    if codec:  # `decode` must be able to write the same stream back.
        settings = {"allowed_special": "none", "add_special_tokens": False} | settings
    tokenizer = arguments.load_tokenizer(options, **settings)
    if codec:
        tokenizer = with_boundaries(tokenizer, tokenizer.end_token_id).replace(add_end_token=True)
    for batch in batches(arguments.read_texts(options, codec)):
        for ids in tokenizer.encode_batch(batch).to_list():
            print(json.dumps({"ids": ids}))

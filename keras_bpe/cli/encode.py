"""`keras-bpe encode`."""

import json
from argparse import ArgumentParser, Namespace

from keras_bpe.cli import arguments
from keras_bpe.core.marker_check import SpelledMarker
from keras_bpe.core.packing import with_boundaries
from keras_bpe.documents.batches import batches


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_model(parser)
    arguments.add_texts(parser)
    arguments.add_template(parser)
    arguments.add_document_codec(
        parser, "read files as bundles: each document is plain text, followed by the end token"
    )


def run(options: Namespace) -> None:
    codec = options.document_codec
    settings = arguments.allowed_special(options) | arguments.template_options(options)
    if codec:  # `decode` must be able to write the same bundle back.
        settings = {"allowed_special": "none", "add_special_tokens": False} | settings
    tokenizer = arguments.load_tokenizer(options, sequence_length=None, **settings)
    if codec:
        tokenizer = with_boundaries(tokenizer, tokenizer.end_token_id).replace(add_end_token=True)
    done = 0
    for batch in batches(arguments.read_texts(options, codec)):
        try:
            rows = tokenizer.encode_batch(batch)
        except SpelledMarker as error:
            marker, number, _, excerpt = error.args
            raise ValueError(
                f"{'Line' if options.lines else 'Text'} {done + number + 1} of the input spells "
                f"{marker!r}, a marker of the chat template, in {excerpt!r}. For a prompt that you "
                "wrote, pass --allowed-special all. For text from others, pass --allowed-special "
                "none. For a conversation, use encode_chat in Python."
            ) from None
        for ids in rows.to_list():
            print(json.dumps({"ids": ids}))
        done += len(batch)

"""Tokenizers that normalize by a table, as their libraries train them, and text that is hard."""

import base64
import io
import json
import tempfile
from functools import cache
from pathlib import Path

import sentencepiece
import tokenizers

from keras_bpe import BytePairTokenizer
from tests.support import corpora, pairs
from tests.support.random_text import TRICKY, any_characters, mixtures
from tests.support.reference_classes import compiled_map

RULES = ("nmt_nfkc", "nfkc", "nmt_nfkc_cf", "nfkc_cf", "identity")
CLASSES = ("CharBPETokenizer", "SentencePieceBPETokenizer", "ByteLevelBPETokenizer")
CLUSTERING = [
    *"AEeo\u0301\u0301\u0302\u0323\u0344\u20d0\u200d\ufe0f\u0600\u0d4e™©¨ﬁ½ſİΣÅ\u212b\u2126",
    *"한하\u1112\u1161\u11abｶﾞか\u3099क\u094d\u0958\u093cกำ\U0001f1e9\U0001f1ea\ufffd\ufeff\x01\x02\x7f",
    "\r\n",
]


def hard_texts(count, *tokens):
    near = TRICKY + CLUSTERING * 2 + [*tokens] * 3
    return mixtures(near, count // 2, 8) + mixtures(near * 4 + any_characters(1000), count // 2)


@cache
def in_many_scripts():
    lines = (line for text in corpora.documents("languages") for line in text.splitlines())
    return [line[:60] for line in filter(None, lines)][::40][:600]


def precompiled(rules):
    compiled = base64.b64encode(compiled_map(rules)).decode()
    return {"type": "Precompiled", "precompiled_charsmap": compiled}


def by_sentencepiece(**options):
    """Our layer and the reference, for a model that is trained with the defaults but for these."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(in_many_scripts() + hard_texts(100)),
        model_writer=model,
        **{"model_type": "bpe", "vocab_size": 4000, "minloglevel": 2, "num_threads": 1} | options,
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "tokenizer.model")
        path.write_bytes(model.getvalue())
        layer = BytePairTokenizer.from_pretrained(path, allowed_special="none")
    return layer, sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


def by_tokenizers(name, **options):
    trained = getattr(tokenizers, name)(**options)
    trained.train_from_iterator(in_many_scripts(), vocab_size=4000, show_progress=False)
    return pairs.from_json(json.loads(trained.to_str()))

"""Our layer beside the reference, for real tokenizers and for small made-up ones."""

import json
import tempfile
from functools import cache
from pathlib import Path

import tokenizers

import keras_bpe
from keras_bpe.core.vocabulary import setup_of
from keras_bpe.spec.alphabet import BYTE_LETTERS
from tests.support import real_tokenizers
from tests.support.engines import NAMES, only

BYTES = {letter: byte for byte, letter in enumerate(BYTE_LETTERS)}
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
NO_SPLIT = {**BYTE_LEVEL, "use_regex": False}
FLAGS = ("special", "lstrip", "rstrip", "single_word", "normalized")


@cache
def real(name, engine="auto"):
    """The layer for one of `real_tokenizers.NAMES`, shared between tests."""
    return keras_bpe.BytePairTokenizer(real_tokenizers.core(name), engine=engine)


def on(engine, layer):
    return layer.replace(engine=engine)


def added(content, *flags):
    return {"id": 0, "content": content, **{flag: flag in flags for flag in FLAGS}}


def made_up(merges=(), symbols=BYTES, added_tokens=(), model=None, **parts):
    """Returns our layer and the reference for a tokenizer.json with these parts."""
    tokens = dict.fromkeys([*symbols, *("".join(pair) for pair in merges)])
    ids = {token: id for id, token in enumerate(tokens)}
    with_added = dict.fromkeys([*tokens, *(token["content"] for token in added_tokens)])
    added_ids = {token: id for id, token in enumerate(with_added)}
    content = {
        "model": {"type": "BPE", "vocab": ids, "merges": list(merges), **(model or {})},
        "added_tokens": [{**token, "id": added_ids[token["content"]]} for token in added_tokens],
        "pre_tokenizer": BYTE_LEVEL,
        "decoder": BYTE_LEVEL,
    }
    return from_json(content | parts)


def from_json(content):
    text = json.dumps(content)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "tokenizer.json")
        path.write_text(text)
        layer = keras_bpe.BytePairTokenizer.from_pretrained(path, add_special_tokens=False)
    return layer, tokenizers.Tokenizer.from_str(text)


def reference_ids(reference, texts, allowed_special="all"):
    reference.encode_special_tokens = allowed_special == "none"
    return [row.ids for row in reference.encode_batch_fast(texts, add_special_tokens=False)]


def assert_rows_equal(texts, actual, expected):
    """Reports the shortest text whose rows differ."""
    wrong = [row for row in zip(texts, actual, expected, strict=True) if row[1] != row[2]]
    if wrong:
        text, ours, theirs = min(wrong, key=lambda row: len(row[0]))
        raise AssertionError(
            f"{len(wrong)} differ. {text!a:.500}: {ours!a:.500} != {theirs!a:.500}"
        )


def assert_ids(layer, texts, expected, allowed_special=None, engines=NAMES):
    """On each of the engines."""
    for engine in engines:
        with only(engine):
            ids = on(engine, layer)(texts, allowed_special).to_list()
        assert_rows_equal(texts, ids, expected)
        if engine == "graph":  # A short request takes another way through it.
            some, graph = slice(None, None, len(texts) // 25 + 1), on(engine, layer)
            short = [
                pair for pair in zip(texts[some], expected[some], strict=True) if len(pair[0]) < 500
            ]
            for text, ids in short:
                assert graph(text, allowed_special).numpy().tolist() == ids, text


def assert_same_ids(layer, reference, texts, allowed_special="all", engines=NAMES):
    expected = reference_ids(reference, texts, allowed_special)
    allowed = real_tokenizers.as_in_reference(allowed_special, setup_of(layer).spec)
    assert_ids(layer, texts, expected, allowed, engines)


def assert_texts(layer, ids, expected, **options):
    """Decodes on each engine."""
    for engine in NAMES:
        with only(engine):
            texts = on(engine, layer).detokenize(ids, **options).numpy()
        assert_rows_equal(ids, [text.decode() for text in texts], expected)

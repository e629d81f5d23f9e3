"""The real tokenizers against their references, on each engine."""

import json

import pytest

from keras_bpe.core.vocabulary import setup_of
from tests.support import corpora, pairs, real_tokenizers
from tests.support.pairs import assert_rows_equal, assert_same_ids, reference_ids
from tests.support.random_text import hard_texts, mixtures
from tests.support.variants import mostly_slow

pytestmark = pytest.mark.optimized


@pytest.fixture(scope="module", params=real_tokenizers.NAMES)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def reference(name):
    return real_tokenizers.shared_reference(name)


def added_contents(reference):
    return [token.content for token in reference.get_added_tokens_decoder().values()]


def assert_same_ids_and_text(layer, reference, texts, allowed_special="all"):
    expected = reference_ids(reference, texts, allowed_special)
    ids = layer(texts, real_tokenizers.as_in_reference(allowed_special, setup_of(layer).spec))
    assert_rows_equal(texts, ids.to_list(), expected)
    decoded = [text.decode() for text in layer.detokenize(ids, errors="replace").numpy()]
    assert_rows_equal(texts, decoded, reference.decode_batch(expected, skip_special_tokens=False))


def test_hard_cases(name, engine):
    layer, cases = pairs.real(name, engine), real_tokenizers.hard_cases(name)
    assert cases
    for case in cases:
        ids = layer(case["text"], case["allowed_special"])
        assert ids.numpy().tolist() == case["ids"], case["id"]
        assert layer.detokenize(ids).numpy().decode() == case["decoded"], case["id"]


@pytest.mark.parametrize("corpus", corpora.NAMES)
def test_corpus(name, reference, corpus, engine, everything):
    documents = corpora.documents(corpus)[: None if everything else 32]
    for start in range(0, len(documents), 256):
        assert_same_ids_and_text(
            pairs.real(name, engine), reference, documents[start : start + 256]
        )


@pytest.mark.parametrize("allowed_special", ["all", "none"])
def test_random_unicode_with_added_tokens(name, reference, allowed_special, engine, everything):
    texts = hard_texts(added_contents(reference), 40_000 if everything else 2000)
    assert_same_ids_and_text(pairs.real(name, engine), reference, texts, allowed_special)


def test_random_ids_decode_as_in_the_reference(name, reference, engine):
    layer = pairs.real(name, engine)
    ids = [*range(300), *range(0, layer.vocabulary_size() + 500, 97)]
    rows = [[int(id) for id in text.split()] for text in mixtures([f"{id} " for id in ids], 1000)]
    for skip in (False, True):
        decoded = layer.detokenize(rows, skip_special_tokens=skip, errors="replace")
        expected = reference.decode_batch(rows, skip_special_tokens=skip)
        assert_rows_equal(rows, [text.decode() for text in decoded.numpy()], expected)


@pytest.mark.parametrize("flag", mostly_slow(pairs.FLAGS, quick=["rstrip", "normalized"]))
@pytest.mark.parametrize("model", mostly_slow(real_tokenizers.NAMES, quick=["llama2"]))
def test_each_added_token_flag(model, flag):
    content = json.loads((real_tokenizers.folder(model) / "tokenizer.json").read_bytes())
    for token in content["added_tokens"]:
        token[flag] = flag != "special"
    layer, reference = pairs.from_json(content)
    texts = hard_texts(added_contents(reference), 2000)
    for allowed_special in ("all", "none"):
        assert_same_ids(layer, reference, texts, allowed_special)

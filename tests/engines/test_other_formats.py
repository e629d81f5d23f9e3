"""Rank files against tiktoken, and SentencePiece models against sentencepiece."""

import pytest

from keras_bpe import BytePairTokenizer
from tests.support import corpora, other_references, pairs, real_tokenizers
from tests.support.pairs import assert_ids, assert_texts
from tests.support.random_text import hard_texts
from tests.support.variants import mostly_slow


def batches(tokens, everything):
    yield hard_texts(tokens, 2000) + [" " * 5000, "a" + " " * 333 + "b"]
    for corpus in corpora.NAMES:
        documents = corpora.documents(corpus)[: None if everything else 16]
        yield from (documents[start : start + 256] for start in range(0, len(documents), 256))


@pytest.mark.parametrize("name", mostly_slow(other_references.TIKTOKEN_NAMES, quick=["llama3"]))
def test_against_tiktoken(name, everything):
    path, options = other_references.load_arguments(name)
    layer = BytePairTokenizer.from_pretrained(path, **options)
    encoding = other_references.tiktoken_encoding(name)
    specials = sorted(encoding.special_tokens_set)
    for texts in batches(specials, everything):
        expected = [encoding.encode(text, allowed_special="all") for text in texts]
        assert_ids(layer, texts, expected, specials)
        assert_texts(layer, expected, texts)
        assert_ids(layer, texts, list(map(encoding.encode_ordinary, texts)), "none")


FILES = real_tokenizers.SENTENCEPIECE_FILES


@pytest.mark.parametrize("name", mostly_slow(FILES, quick=[FILES[2]]))
def test_against_sentencepiece(name, everything, tmp_path):
    layer = BytePairTokenizer.from_pretrained(
        real_tokenizers.mistral_file(name), allowed_special="none"
    )
    processor = other_references.sentencepiece_processor(name)
    for texts in batches(layer.special_tokens, everything):
        expected = processor.encode(texts)
        assert_ids(layer, texts, expected)
        assert_texts(layer, expected, processor.decode(expected))

    odd = [b"a\xff\xe4\xb8 b", b"[REFERENCE_DOC_1]a[REFERENCE_DOC_12]<0x41>", b"[REF]"]
    assert_ids(layer, odd, list(map(processor.encode, odd)))
    layer.save_pretrained(tmp_path)
    assert BytePairTokenizer.from_pretrained(tmp_path)(odd).to_list() == layer(odd).to_list()


def test_added_tokens_decode_as_written_unlike_in_tokenizers_0_23():
    layer, reference = pairs.made_up(added_tokens=[pairs.added("<é>", "special")])
    assert reference.decode([256], skip_special_tokens=False) == "<\ufffd>"
    assert_texts(layer, [[256]], ["<é>"])

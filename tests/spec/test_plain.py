"""The plain encoder is the definition, so it is held to the reference too."""

import pytest

from keras_bpe.spec.plain import PlainEncoder
from tests.support import pairs, real_tokenizers
from tests.support.random_text import hard_texts
from tests.support.variants import mostly_slow


@pytest.mark.parametrize("name", mostly_slow(real_tokenizers.NAMES, quick=["roberta", "llama2"]))
def test_between_the_reference_and_the_engine(name):
    spec = real_tokenizers.loaded(name).spec
    plain = PlainEncoder(spec)
    texts = hard_texts([token.content for token in spec.added_tokens], 600)
    expected = pairs.reference_ids(real_tokenizers.shared_reference(name), texts)
    pairs.assert_rows_equal(texts, list(map(plain.encode, texts)), expected)

    # No reference takes invalid UTF-8.
    broken = [text.encode()[1:-1].replace(b"\xb8", b"\xff") for text in texts]
    pairs.assert_ids(pairs.real(name), broken, list(map(plain.encode, broken)))

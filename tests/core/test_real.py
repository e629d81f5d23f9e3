"""The core against the reference, on every real tokenizer."""

import unicodedata
from itertools import pairwise

import pytest

from tests.support import corpora, engines, real_tokenizers
from tests.support.pairs import assert_rows_equal
from tests.support.random_text import TRICKY, mixtures

# Spans differ where the reference joins or reorders marks, or drops bytes: see docs/tokenizer.md.
PARTS = [part for part in TRICKY if not set(part) & set("\u0301\u093e\u212a")]


@pytest.mark.parametrize("name", real_tokenizers.NAMES)
def test_ids_spans_and_text(name, everything):
    engines.require_kernel()
    ours = real_tokenizers.core(name).replace(add_special_tokens=True, engine="native")
    reference, count = real_tokenizers.shared_reference(name), 20_000 if everything else 400
    documents = [text for kind in corpora.NAMES for text in corpora.documents(kind)[: count // 100]]
    texts = mixtures(PARTS + ours.special_tokens[:5] * 3, count) + documents
    expected = reference.encode_batch(texts)
    ids = [row.ids for row in expected]
    rows = ours.encode_batch(texts, spans="characters")
    assert_rows_equal(texts, rows.to_list(), ids)
    assert_rows_equal(texts, list(map(ours.encode, texts)), ids)
    spans = list(map(list, map(zip, rows.to_list("starts"), rows.to_list("ends"))))
    comparable = [
        (text, found, row.offsets)
        for text, found, row in zip(texts, spans, expected, strict=True)
        if not (reference.normalizer and _has_marks_to_reorder(text))
    ]
    assert_rows_equal(*map(list, zip(*comparable, strict=True)))
    for skip in (False, True):
        assert_rows_equal(texts, ours.decode_batch(rows, skip), reference.decode_batch(ids, skip))


def _has_marks_to_reorder(text):
    """As in Arabic, where a shadda is usually typed before its vowel and NFC puts it after."""
    classes = map(unicodedata.combining, text)
    return any(first > second > 0 for first, second in pairwise(classes))

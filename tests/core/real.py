"""What `test_real.py` runs in a process of its own."""

import gc

from keras_bpe import Tokenizer
from tests.support import corpora, real_tokenizers
from tests.support.pairs import assert_rows_equal
from tests.support.random_text import TRICKY, mixtures

# Spans differ where the reference composes marks or drops bytes: see docs/tokenizer.md.
PARTS = [part for part in TRICKY if not set(part) & set("\u0301\u093e\u212a")]


def check(count):
    gc.disable()
    documents = [text for name in corpora.NAMES for text in corpora.documents(name)[: count // 100]]
    for name in real_tokenizers.NAMES:
        ours = Tokenizer.from_pretrained(real_tokenizers.folder(name), add_special_tokens=True)
        assert ours.active_engine == "native"
        texts = mixtures(PARTS + ours.special_tokens[:5] * 3, count) + documents
        _compare(ours, real_tokenizers.reference(name), texts)
    return len(real_tokenizers.NAMES)


def _compare(ours, reference, texts):
    expected = reference.encode_batch(texts)
    ids = [row.ids for row in expected]
    rows = ours.encode_batch(texts, spans="characters")
    assert_rows_equal(texts, rows.to_list(), ids)
    assert_rows_equal(texts, list(map(ours.encode, texts)), ids)
    spans = map(zip, rows.to_list("starts"), rows.to_list("ends"))
    assert_rows_equal(texts, list(map(list, spans)), [row.offsets for row in expected])
    for skip in (False, True):
        assert_rows_equal(texts, ours.decode_batch(rows, skip), reference.decode_batch(ids, skip))

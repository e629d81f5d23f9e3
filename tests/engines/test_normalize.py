import pytest
import tensorflow as tf
import tokenizers
import unicodedata2

from keras_bpe.engines.graph.normalize import normalize
from keras_bpe.engines.graph.text import Text
from keras_bpe.spec import plain, steps
from tests.support import pairs
from tests.support.random_text import TRICKY, mixtures

CHARACTERS = [chr(point) for point in range(0x30000) if not 0xD800 <= point < 0xE000]
COMPOSING = [*"e\u0323\u0327\u0344Å\u212bﬁ½한\u1112\u1161\u11ab\u09c7\u09be\u0f73ｶﾞΣİ"]


def normalized(texts, step):
    text = normalize(Text.from_strings(tf.constant(texts)), step)
    return list(text.slices(text.rows[:-1], text.rows[1:]).numpy())


@pytest.mark.parametrize(
    "normalizers",
    [
        [{"type": "NFC"}],
        [{"type": "NFKC"}, {"type": "Lowercase"}],
        [{"type": "Strip", "strip_left": True, "strip_right": False}, {"type": "NFD"}],
        [
            {"type": "Strip", "strip_left": True, "strip_right": True},
            {"type": "Prepend", "prepend": "▁"},
            {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
        ],
        [
            {"type": "Replace", "pattern": {"Regex": " {2,}|\\d+"}, "content": "\\0$1"},
            {"type": "Replace", "pattern": {"String": "."}, "content": ""},
            {"type": "Replace", "pattern": {"String": "'s"}, "content": "é"},
        ],
    ],
)
def test_normalizers_between_added_tokens(normalizers):
    layer, reference = pairs.made_up(
        added_tokens=[pairs.added("<S>", "special"), pairs.added("É ﬁ", "normalized")],
        normalizer={"type": "Sequence", "normalizers": normalizers},
    )
    texts = mixtures(TRICKY + COMPOSING * 2 + ["<S>", "É ﬁ"] * 5, 3000)
    pairs.assert_same_ids(layer, reference, texts)


@pytest.mark.parametrize("form", ["NFC", "NFKC", "NFD", "NFKD"])
def test_forms_follow_unicode_16(form):
    decomposed = [unicodedata2.normalize("NFKD", character) for character in CHARACTERS]
    marks = list(filter(unicodedata2.combining, CHARACTERS))
    texts = ["".join(CHARACTERS), "".join(decomposed), *mixtures(marks + COMPOSING * 50, 3000)]
    texts += ["\u0316", *mixtures([*marks, "\u0f73", "\u0344", "\uff9e", "e"], 20, 2000)]
    expected = [unicodedata2.normalize(form, text).encode() for text in texts]
    by_definition = [plain.normalize(text, [steps.UnicodeForm(form)]).encode() for text in texts]
    pairs.assert_rows_equal(texts, by_definition, expected)
    pairs.assert_rows_equal(texts, normalized(texts, steps.UnicodeForm(form)), expected)


def test_nfc_is_newer_than_that_of_tokenizers_0_23():
    pair = "\U00011935\U00011930"
    assert tokenizers.normalizers.NFC().normalize_str(pair) == pair
    assert normalized([pair], steps.UnicodeForm("NFC")) == ["\U00011938".encode()]


def test_invalid_bytes_survive_normalization():
    assert normalized([b"\xff\xcc\x81e\xcc\x81\xe4\0"], steps.UnicodeForm("NFC")) == [
        b"\xff\xcc\x81\xc3\xa9\xe4\0"
    ]


def test_lowercase_of_every_character():
    text = "".join(CHARACTERS)
    expected = tokenizers.normalizers.Lowercase().normalize_str(text)
    assert normalized([text], steps.Lowercase()) == [expected.encode()]
    assert plain.normalize(text, [steps.Lowercase()]) == expected

import pytest
import tokenizers
import unicodedata2

from keras_bpe.spec import plain, steps, unicode16
from tests.support import engines, pairs, unicode_tables
from tests.support.random_text import TRICKY, mixtures
from tests.support.stages import normalized
from tests.support.variants import every

CHARACTERS = [chr(point) for point in range(0x30000) if not 0xD800 <= point < 0xE000]
COMPOSING = [*"e\u0323\u0327\u0344Å\u212bﬁ½한\u1112\u1161\u11ab\u09c7\u09be\u0f73ｶﾞΣİ"]


@pytest.mark.parametrize(
    "normalizers",
    every(
        2,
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
    ),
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
    for engine in engines.NAMES:
        pairs.assert_rows_equal(texts, normalized(engine, texts, steps.UnicodeForm(form)), expected)


def test_the_shipped_tables_are_those_of_unicode_16():
    assert unicodedata2.unidata_version == "16.0.0"
    for name, content in unicode_tables.derive().items():
        assert unicode16.table(name) == content


def test_nfc_is_newer_than_that_of_tokenizers_0_23(engine):
    pair = "\U00011935\U00011930"
    assert tokenizers.normalizers.NFC().normalize_str(pair) == pair
    assert normalized(engine, [pair], steps.UnicodeForm("NFC")) == ["\U00011938".encode()]


def test_invalid_bytes_survive_normalization(engine):
    assert normalized(engine, [b"\xff\xcc\x81e\xcc\x81\xe4\0"], steps.UnicodeForm("NFC")) == [
        b"\xff\xcc\x81\xc3\xa9\xe4\0"
    ]


def test_lowercase_of_every_character(engine):
    text = "".join(CHARACTERS)
    expected = tokenizers.normalizers.Lowercase().normalize_str(text)
    assert normalized(engine, [text], steps.Lowercase()) == [expected.encode()]
    assert plain.normalize(text, [steps.Lowercase()]) == expected

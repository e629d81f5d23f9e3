"""The stage that rewrites by a table, and the normalizers that are lowered to others."""

import base64
import pickle
import random

import pytest
import tokenizers

from keras_bpe import BytePairTokenizer
from keras_bpe.core.vocabulary import setup_of
from keras_bpe.spec import plain, steps, unicode16
from keras_bpe.spec.compiled_maps import entries_of
from tests.formats import samples
from tests.support import character_maps, engines, pairs, reference_classes
from tests.support.character_maps import hard_texts, in_many_scripts, precompiled
from tests.support.random_text import mixtures
from tests.support.reference_classes import compiled_map, rule_file
from tests.support.stages import normalized
from tests.support.variants import mostly_in_integration, mostly_slow

INVALID = [b"a\xff\xe4\xb8 b", b"\xe4\x01\xb8\xad", b"\xef\xbf\xbd\xc3", b"e\xcc", b"\xff\xcc\x81"]
BERT = {"type": "BertNormalizer", "clean_text": True, "handle_chinese_chars": True}


def assert_equals_sentencepiece(layer, reference, *tokens):
    texts = [text.encode() for text in hard_texts(1500, *tokens) + in_many_scripts()] + INVALID
    texts.append(b" ".join(texts[:-5]) * 2)  # The kernel divides a long one.
    expected = list(map(reference.encode, texts))
    pairs.assert_ids(layer, texts, expected)
    encoder = plain.PlainEncoder(setup_of(layer).spec)
    pairs.assert_rows_equal(
        texts[:900], [encoder.encode(t, ()) for t in texts[:900]], expected[:900]
    )


@pytest.mark.parametrize("rule", mostly_in_integration(character_maps.RULES, quick=["nmt_nfkc"]))
def test_each_built_in_rule_gives_the_ids_of_sentencepiece(rule):
    assert_equals_sentencepiece(*character_maps.by_sentencepiece(normalization_rule_name=rule))


@pytest.mark.integration
@pytest.mark.parametrize(
    "options",
    [
        {"remove_extra_whitespaces": False, "byte_fallback": True},
        {"add_dummy_prefix": False, "normalization_rule_name": "nmt_nfkc_cf"},
    ],
    ids=str,
)
def test_users_pieces_are_not_normalized(options):
    pieces = ["<Ａ>", "E", "▁▁", "\n", "ﬁ½", "\u0301o"]
    pair = character_maps.by_sentencepiece(user_defined_symbols=pieces, **options)
    assert_equals_sentencepiece(*pair, *pieces)


@pytest.mark.integration
def test_rules_of_ones_own(tmp_path):
    rules = {"e": "1", "ee": "", "eo": "<s>", "oA": "o A", "Aoe": "E", "½": "ee"}
    pair = character_maps.by_sentencepiece(normalization_rule_tsv=rule_file(rules, tmp_path))
    assert_equals_sentencepiece(*pair, "e", "o", "A")
    with pytest.raises(ValueError, match="two spaces in a row"):
        character_maps.by_sentencepiece(normalization_rule_tsv=rule_file({"e": "  "}, tmp_path))


@pytest.mark.parametrize(
    "name", mostly_in_integration(character_maps.CLASSES, quick=["CharBPETokenizer"])
)
def test_default_files_of_the_classes_of_tokenizers(name):
    layer, reference = character_maps.by_tokenizers(name)
    pairs.assert_same_ids(layer, reference, hard_texts(1500, "<unk>") + in_many_scripts())


@pytest.mark.parametrize(
    "normalizer",
    [
        "nmt_nfkc_cf",
        *mostly_in_integration(
            [
                BERT | {"strip_accents": None, "lowercase": True},
                BERT | {"strip_accents": False, "lowercase": True, "clean_text": False},
                {"type": "Sequence", "normalizers": [{"type": "Nmt"}, {"type": "StripAccents"}]},
            ],
            quick=[],
        ),
    ],
    ids=str,
)
def test_normalizers_give_the_ids_of_tokenizers_also_when_saved(normalizer, tmp_path):
    layer, reference = pairs.made_up(
        added_tokens=[pairs.added("<S>", "special"), pairs.added("É ﬁ", "normalized")],
        normalizer=precompiled(normalizer) if isinstance(normalizer, str) else normalizer,
    )
    texts = hard_texts(4000, "<S>", "É ﬁ")
    texts.append("".join(texts))
    pairs.assert_same_ids(layer, reference, texts)
    layer.save_pretrained(tmp_path)
    saved = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    assert pairs.reference_ids(saved, texts) == pairs.reference_ids(reference, texts)
    assert pickle.loads(pickle.dumps(layer))(texts).to_list() == layer(texts).to_list()


def test_precompiled_goes_by_the_grapheme_clusters_of_tokenizers():
    parts = [*character_maps.CLUSTERING, "\u0915\u094d", "\u200d™", "😀", "\n"]
    rules = {part: f"<{index}>" for index, part in enumerate(parts) if index % 3}
    compiled = compiled_map(rules | {"A\u0301": "Á", "o\u0301": "ó", "o\u0301\u0302": "never"})
    step = steps.Precompiled(base64.b64encode(compiled).decode())
    texts = mixtures(parts + ["\u0301"] * 12, 20_000, 6)
    reference = tokenizers.normalizers.Precompiled(compiled)
    expected = [reference.normalize_str(text).encode() for text in texts]
    pairs.assert_rows_equal(texts, [plain.normalize(t, [step]).encode() for t in texts], expected)
    for engine in engines.NAMES:
        pairs.assert_rows_equal(texts, normalized(engine, texts, step), expected)


def test_spans_lead_back_to_what_was_replaced(engine):
    layer, _ = pairs.made_up(normalizer=precompiled({"ﬁ": "fi", "e\u0301": "E", "\x01": ""}))
    with engines.only(engine):
        _, starts, ends = pairs.on(engine, layer).tokenize_with_offsets(["aﬁ\x01e\u0301b"])
    assert (starts.to_list(), ends.to_list()) == ([[0, 1, 1, 5, 8]], [[1, 4, 4, 8, 9]])


def test_a_model_with_a_character_map_is_stored_but_not_written_for_other_ids(tmp_path):
    layer, reference = character_maps.by_sentencepiece(user_defined_symbols=["ﬁ"])
    texts = hard_texts(200)
    restored = BytePairTokenizer.from_config(layer.get_config())
    assert restored(texts).to_list() == reference.encode(texts)
    with pytest.raises(ValueError, match="cannot be written to tokenizer.json"):
        layer.save_pretrained(tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("seed", mostly_slow(range(10), quick=[0]))
def test_a_damaged_map_is_refused_or_is_another_map(seed):
    rules = {"ab": "é", "abc": "", "é": "ab", "中b": "x", "中": "yy"}
    whole, chance, refused = compiled_map(rules), random.Random(seed), 0
    assert entries_of(base64.b64encode(whole).decode()) == rules
    for _ in range(300):
        data = bytearray(whole[: chance.choice([None] * 5 + [chance.randrange(len(whole))])])
        for at in chance.choices(range(len(data) or 1), k=chance.choice([1, 30, 300])):
            data[at : at + 1] = [chance.choice([0, 1, 0x61, chance.randrange(256)])]
        try:
            entries = entries_of(base64.b64encode(data).decode())
        except ValueError as error:
            assert "map is damaged" in str(error)
            refused += 1
        else:
            assert all(key.encode() for key in entries)
    assert refused > 50


@pytest.mark.parametrize("labels", [b"a", b"abcdefgh"])
def test_a_map_that_loops_is_refused(labels):
    units = [1 << 31] * 256
    units[0] = 1 << 10  # The root's base is 1, and so is that of each of its children.
    for label in labels:
        units[1 ^ label] = label << 10 | label
    trie = b"".join(unit.to_bytes(4, "little") for unit in units)
    with pytest.raises(ValueError, match="A key has over 256 bytes, or all have over"):
        steps.CharacterMap(
            base64.b64encode(len(trie).to_bytes(4, "little") + trie + b"\0").decode()
        )


@pytest.mark.slow
def test_the_shipped_classes_are_those_of_tokenizers():
    assert unicode16.table("reference_classes") == reference_classes.derive()


@pytest.mark.integration
def test_a_token_of_the_config_matches_whatever_stands_before_the_map(tmp_path):
    data = samples.sentencepiece_model(
        normalization_rule_name="nfkc", remove_extra_whitespaces=False
    )
    samples.write(tmp_path / "tokenizer.model", data)
    samples.write(tmp_path / "added_tokens.json", {"<new>": 80})
    assert 80 in BytePairTokenizer.from_pretrained(tmp_path).core.encode("a<new>")

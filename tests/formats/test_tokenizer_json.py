import json

import numpy as np
import pytest
import tokenizers
from hypothesis import given, settings

from keras_bpe.formats.character_classes import PUNCTUATION
from keras_bpe.formats.loading import load
from keras_bpe.spec import steps
from keras_bpe.spec.alphabet import FALLBACK_TOKENS
from keras_bpe.spec.plain import PlainEncoder, split
from tests.formats import samples
from tests.formats.pipelines import ADDED_TEXTS, byte_level, pipelines
from tests.formats.samples import added, assert_same_ids, write
from tests.support import real_tokenizers

PIPELINES = pipelines()


@pytest.mark.parametrize("name", real_tokenizers.NAMES)
def test_real_tokenizer_equals_the_reference(name):
    loaded, reference = samples.real(name), real_tokenizers.shared_reference(name)
    encoder = PlainEncoder(loaded.spec)
    assert loaded.conflicts == []
    for case in real_tokenizers.hard_cases(name):
        allowed = {"all": None, "none": ()}.get(case["allowed_special"], case["allowed_special"])
        assert encoder.encode(case["text"], allowed) == case["ids"], case["id"]
    tokens = reference.get_added_tokens_decoder()
    assert loaded.spec.special_ids == {t.content: id for id, t in tokens.items() if t.special}
    assert_same_template(loaded.spec, reference)


@pytest.mark.parametrize("name", PIPELINES)
def test_setting_equals_the_reference(name, tmp_path):
    path = write(tmp_path / "tokenizer.json", PIPELINES[name])
    spec, reference = load(path).spec, tokenizers.Tokenizer.from_file(str(path))
    encoder = PlainEncoder(spec)
    assert_same_template(spec, reference)

    @settings(max_examples=40)
    @given(samples.texts(*ADDED_TEXTS))
    def check(text):
        assert_same_ids(encoder, reference, text)

    check()


def assert_same_template(spec, reference):
    encoder = PlainEncoder(spec)
    texts = {"A": encoder.encode("the"), "B": encoder.encode("ferry")}
    for slots, pair in ((spec.template.single, None), (spec.template.pair, "ferry")):
        expected = reference.encode("the", pair)
        filled = [(id, type_id) for item, type_id in slots for id in texts.get(item, [item])]
        assert filled == list(zip(expected.ids, expected.type_ids, strict=True))


def test_punctuation_is_the_references_on_every_character():
    points = np.r_[0:0xD800, 0xE000:0x20000]
    text = "".join(map(chr, points))
    kept = tokenizers.pre_tokenizers.Punctuation("removed").pre_tokenize_str(text)
    assert split(text, steps.Split(PUNCTUATION, "Removed")) == [piece for piece, _ in kept]


@pytest.mark.parametrize(
    ("processor", "expected"),
    [
        (None, "no"),
        (byte_level(trim_offsets=False), "no"),
        (byte_level(), "yes"),
        ({"type": "Sequence", "processors": [byte_level(add_prefix_space=True)]}, "keep_prefix"),
    ],
)
def test_trim_offsets_comes_from_the_post_processor(processor, expected, tmp_path):
    content = samples.byte_level_json() | {"post_processor": processor}
    assert load(write(tmp_path / "t.json", content)).spec.trim_offsets == expected


def test_declared_ids_give_way_to_the_order_as_in_the_reference(tmp_path):
    content = samples.byte_level_json()
    content["added_tokens"] += [added("", 301), added("<a>", 400), added("<b>", 302)]
    loaded = load(write(tmp_path / "tokenizer.json", content))
    reference = tokenizers.Tokenizer.from_str(json.dumps(content))
    assert_same_ids(PlainEncoder(loaded.spec), reference, "<b><a>")
    [conflict] = loaded.conflicts
    assert "'<a>' has id 301" in conflict and "400" in conflict


def _model(**settings):
    return {"model": samples.character_json()["model"] | settings}


def _partial_fallback():
    ids = samples.character_json()["model"]["vocab"]
    ids |= {token: id for id, token in enumerate(FALLBACK_TOKENS[:200], len(ids))}
    return _model(vocab=ids, byte_fallback=True)


TENFOLD = {"type": "Replace", "pattern": {"String": "a"}, "content": "a" * 10}
REFUSED = {
    "WordPiece": {"model": {"vocab": {"a": 0}, "max_input_chars_per_word": 100}},
    "Unigram": {"model": {"vocab": [["a", -1.0]], "unk_id": 0}},
    "WordLevel": {"model": {"type": "WordLevel", "vocab": {"a": 0}}},
    "dropout": _model(dropout=0.1),
    "end_of_word_suffix.*ignore_merges": _model(end_of_word_suffix="</w>", ignore_merges=True),
    "'a.' stands both for": _model(
        end_of_word_suffix="$", vocab={"<unk>": 0, "a": 1, "$": 2, "a$": 3}, merges=[["a", "$"]]
    ),
    "over 1,000 times as long": {"normalizer": {"type": "Sequence", "normalizers": [TENFOLD] * 12}},
    "Replace.*can be empty": {"normalizer": TENFOLD | {"pattern": {"Regex": "a*"}}},
    "BPEDecoder": {"decoder": {"type": "BPEDecoder", "suffix": "h"}},
    "unk_token": _model(unk_token="[absent]"),
    "byte_fallback.*<0xC8>": _partial_fallback(),
    "Precompiled": {"normalizer": {"type": "Precompiled", "precompiled_charsmap": "AAAA"}},
    "normalizer 'ByteLevel'": {"normalizer": {"type": "ByteLevel"}},
    "UnicodeScripts": {"pre_tokenizer": {"type": "UnicodeScripts"}},
    "after ByteLevel": {"pre_tokenizer": {"type": "Sequence", "pretokenizers": [byte_level()] * 2}},
    "lookbehind": {
        "normalizer": {"type": "Replace", "pattern": {"Regex": "(?<=ab)b"}, "content": ""}
    },
    "CTC": {"decoder": {"type": "CTC"}},
    "Custom": {"post_processor": {"type": "Custom"}},
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_reproduced_is_refused_by_name(name, tmp_path):
    path = write(tmp_path / "tokenizer.json", samples.character_json() | REFUSED[name])
    with pytest.raises(ValueError, match=f"tokenizer.json: .*{name}"):
        load(path)

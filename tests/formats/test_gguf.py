"""GGUF files: llama.cpp's samples with the ids that come with them, and small ones made here."""

import os
import warnings

import pytest
import tokenizers

from keras_bpe import BytePairTokenizer, Tokenizer
from keras_bpe.formats import load, recipes
from keras_bpe.formats.gguf import RECIPE_OF_PRE
from tests.formats import samples
from tests.formats.samples import write
from tests.support import engines, pairs, real_tokenizers
from tests.support.random_text import hard_texts
from tests.support.stages import pieces
from tests.support.variants import mostly_in_integration

SAMPLES = (
    *("aquila", "baichuan", "command-r", "deepseek-coder", "deepseek-llm", "falcon", "gemma-4"),
    *("gpt-2", "gpt-neox", "llama-bpe", "llama-spm", "mpt", "phi-3", "qwen2", "qwen35", "refact"),
    "starcoder",
)


@pytest.mark.parametrize("name", mostly_in_integration(SAMPLES, quick=["falcon", "phi-3"]))
def test_a_sample_gives_the_ids_that_come_with_it(name):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        layer = BytePairTokenizer.from_pretrained(real_tokenizers.gguf_file(name))
    assert any("not name its split" in str(warning) for warning in caught) == (name == "aquila")
    texts, expected = real_tokenizers.gguf_cases(name)
    assert bool(texts) != (name in ("aquila", "baichuan", "gpt-neox"))
    pairs.assert_ids(layer, texts, expected, "none")
    assert layer.core.decode(layer.core.encode("Hello wörld 😀")) == "Hello wörld 😀"


@pytest.mark.parametrize(
    ("name", "twin"),
    [("gpt-neox", "pythia"), pytest.param("llama-bpe", "llama3", marks=pytest.mark.slow)],
)
def test_a_sample_is_its_models_tokenizer_json_without_the_normalizer(name, twin):
    ours, reference = (
        Tokenizer.from_pretrained(real_tokenizers.gguf_file(name)),
        real_tokenizers.reference(twin),
    )
    reference.normalizer = None
    texts = hard_texts([*ours.special_tokens[:2], " " * 5, "[PAD50300]"], 1000)
    with engines.only("native"):
        ids = ours.encode_batch(texts).to_list()
    pairs.assert_rows_equal(texts, ids, pairs.reference_ids(reference, texts))


def test_roles_and_templates_come_from_the_header_alone(tmp_path):
    values = {"bos_token_id": 300, "add_bos_token": True, "eot_token_id": 7, "padding_token_id": -1}
    path = write(tmp_path / "model.gguf", samples.gguf(**values))
    os.truncate(path, 2**33)  # Weights, which take no room on the disk.
    ours = Tokenizer.from_pretrained(path, add_special_tokens=True)
    assert ours.encode("<|endoftext|>") == [300, 300] and ours.end_token_ids == [300, 7]
    assert (ours.spec.pad_id, ours.spec.chat_template) == (None, "{{ messages }}")


def test_an_unknown_split_is_refused_unless_a_pattern_is_given(tmp_path):
    path = write(tmp_path / "model.gguf", samples.gguf(pre="next-year"))
    with pytest.raises(ValueError, match="unknown split 'next-year'. Pass .* `pattern`"):
        load(path)
    explained = Tokenizer.from_pretrained(path, pattern=r"\d").explain("a 12")
    assert [piece.text for piece in explained.pieces] == [b"a ", b"1", b"2"]


@pytest.mark.parametrize(
    ("pre", "pattern"),
    [("llama-bpe", r"\w+"), ("next-year", "llama3"), ("next-year", "llama-bpe"), ("lfm2", None)],
)
def test_a_pattern_keeps_ignore_merges(pre, pattern, tmp_path):
    tokens = [*samples.byte_level_json()["model"]["vocab"], "unmerged"]
    path = write(tmp_path / "model.gguf", samples.gguf(pre=pre, tokens=tokens, token_type=None))
    assert Tokenizer.from_pretrained(path, pattern=pattern).encode("unmerged") == [300]


def test_every_known_name_has_a_recipe_that_splits_off_digits():
    for name in set(RECIPE_OF_PRE.values()):
        first, *others = pieces("plain", ["ab 1"], *recipes.named(name).pre_tokenizers)[0]
        assert first.strip() == b"ab" and others[-1].endswith(b"1"), name


@pytest.mark.integration
@pytest.mark.parametrize("name", ["deepseek-coder", "deepseek-llm", "falcon", "phi-3", "qwen35"])
def test_a_sample_saves_as_a_tokenizer_json(name, tmp_path):
    Tokenizer.from_pretrained(real_tokenizers.gguf_file(name)).save_pretrained(tmp_path)
    reference = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    texts, expected = real_tokenizers.gguf_cases(name)
    pairs.assert_rows_equal(texts, pairs.reference_ids(reference, texts, "none"), expected)


def test_the_end_of_a_turn_is_known_by_its_name():
    assert Tokenizer.from_pretrained(real_tokenizers.gguf_file("phi-3")).end_token_ids == [
        32000,
        32007,
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (samples.gguf(model="bert"), "'bert'. Only BPE"),
        (samples.gguf(merges=None), "merges.* is missing"),
        (samples.gguf(token_type=[1]), "one int for each token"),
        (samples.gguf(tokens=["a", "a"], token_type=None), "'a' has two ids"),
        (samples.gguf()[:999], "cut short"),
        (b"GGUF\0\0\0\3" + bytes(16), "little-endian"),
        (b"GGUF\3\0\0\0" + bytes(8) + b"\xff" * 8, "over 8,388,608 values"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named(content, cause, tmp_path):
    with pytest.raises(ValueError, match=f"model.gguf: .*{cause}"):
        load(write(tmp_path / "model.gguf", content))

"""GGUF files: llama.cpp's samples with the ids that come with them, and small ones made here."""

import ast
import os
import re
import unicodedata
from itertools import compress

import pytest
import tokenizers

from keras_bpe import BytePairTokenizer, Tokenizer
from keras_bpe.formats import recipes
from keras_bpe.formats.gguf_names import BY_CHARACTERS, RECIPE_OF_PRE
from keras_bpe.formats.loading import load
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


def cases_in_nfc(name):
    """Qwen 3.5's come with llama.cpp's own ids, and it lacks the NFC that the model has."""
    texts, expected = real_tokenizers.gguf_cases(name)
    kept = [name != "qwen35" or unicodedata.is_normalized("NFC", text) for text in texts]
    return list(compress(texts, kept)), list(compress(expected, kept))


@pytest.mark.integration
def test_qwens_sample_composes_as_its_tokenizer_json_does():
    ours = Tokenizer.from_pretrained(real_tokenizers.gguf_file("qwen2"))
    assert ours.encode("cafe\u0301") == [924, 58858]


@pytest.mark.parametrize("name", mostly_in_integration(SAMPLES, quick=["falcon", "phi-3"]))
def test_a_sample_gives_the_ids_that_come_with_it(name):
    pattern = "default" if name == "aquila" else None
    path = real_tokenizers.gguf_file(name)
    layer = BytePairTokenizer.from_pretrained(path, pattern=pattern, add_special_tokens=False)
    texts, expected = cases_in_nfc(name)
    assert bool(texts) != (name in ("aquila", "baichuan", "gpt-neox"))
    pairs.assert_ids(layer, texts, expected, "none")
    assert layer.core.decode(layer.core.encode("Hello wörld 😀")) == "Hello wörld 😀"


@pytest.mark.parametrize(
    ("name", "twin"),
    [("gpt-neox", "pythia"), pytest.param("llama-bpe", "llama3", marks=pytest.mark.slow)],
)
def test_a_sample_is_its_models_tokenizer_json(name, twin):
    ours, reference = (
        Tokenizer.from_pretrained(real_tokenizers.gguf_file(name), add_special_tokens=False),
        real_tokenizers.reference(twin),
    )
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
    assert (load(path).spec.pad_id, ours.chat_template) == (None, "{{ messages }}")


@pytest.mark.parametrize("pre", ["next-year", "default", None])
def test_an_unknown_split_is_refused_unless_a_pattern_is_given(pre, tmp_path):
    path = write(tmp_path / "model.gguf", samples.gguf(pre=pre))
    with pytest.raises(
        ValueError, match="(not name the split|split 'next-year'). Pass .* `pattern`"
    ):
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
    texts, expected = cases_in_nfc(name)
    pairs.assert_rows_equal(texts, pairs.reference_ids(reference, texts, "none"), expected)


@pytest.mark.parametrize(
    ("name", "ends"),
    [
        ("phi-3", {2, 32000, 32007}),
        pytest.param("gemma-4", {1, 50, 106}, marks=pytest.mark.integration),
    ],
)
def test_the_end_of_a_turn_is_known_by_its_name(name, ends):
    assert set(Tokenizer.from_pretrained(real_tokenizers.gguf_file(name)).end_token_ids) == ends


@pytest.mark.parametrize(
    ("pre", "says", "composes"),
    [
        ("qwen2", None, True),
        ("qwen2", False, False),
        ("gpt-2", True, True),
        ("hunyuan", None, False),
    ],
)
def test_nfc_is_as_the_file_says_or_else_as_the_model_has_it(pre, says, composes, tmp_path):
    path = write(tmp_path / "model.gguf", samples.gguf(pre=pre, **{"normalizer.nfc": says}))
    ours = Tokenizer.from_pretrained(path)
    assert ours.decode(ours.encode("cafe\u0301")) == ("caf\xe9" if composes else "cafe\u0301")


def test_integer_scores_and_empty_tokens(tmp_path):
    tokens = ["<unk>", "<s>", "</s>", "", "", "▁", "a", "b", "ab", "▁a"]
    values = {"tokens": tokens, "token_type": [2, 3, 3] + [1] * 7, "scores": [0] * 8 + [-2, -1]}
    path = write(tmp_path / "m.gguf", samples.gguf(model="llama", eos_token_id=2, **values))
    assert Tokenizer.from_pretrained(path).encode("abab") == [1, 9, 7, 8]


@pytest.mark.parametrize("pre", BY_CHARACTERS)
def test_merges_of_characters_stay_within_a_line(pre, tmp_path):
    tokens = ["<s>", "▁", "a", "\n", "▁a", "a\n"]
    values = {"tokens": tokens, "token_type": [3] + [1] * 5, "merges": ["a \n", "▁ a"]}
    content = samples.gguf(pre=pre, bos_token_id=0, add_bos_token=False, **values)
    ids = Tokenizer.from_pretrained(write(tmp_path / "m.gguf", content)).encode("a a\n")
    assert ids == [0] * (pre in ("gemma4", "granite-embed-multi-311m")) + [2, 4, 3]


def test_every_name_of_llama_cpp_is_known_or_cannot_be_run():
    names = set(re.findall(r'tokenizer_pre *== "(.+?)"', real_tokenizers.llama_cpp_vocab_source()))
    assert names - {*RECIPE_OF_PRE, *BY_CHARACTERS} == {"mmbert", "soprano", "whitespace"}


@pytest.mark.parametrize(
    "pre",
    mostly_in_integration(
        [
            *("chameleon", "exaone-moe", "flint", "jais-2", "k2-horizon", "laguna", "spark2_5"),
            *("ufakzeka", "youtu", "zonos3"),
        ],
        quick=["jais-2", "laguna"],
    ),
)
def test_a_split_is_that_of_llama_cpps_own_patterns(pre):
    case = {"jais-2": "JAIS2"}.get(pre, pre.upper().replace("-", "_"))
    source = re.sub(r"(?m)^ *//.*", "", real_tokenizers.llama_cpp_vocab_source())
    listed = re.search(rf"(?s)case LLAMA_VOCAB_PRE_TYPE_{case}:.*?= \{{(.*?)\}};", source)[1]
    patterns = map(ast.literal_eval, re.findall(r'(?m)^ *(".*?"),(?: *//.*)?$', listed))
    splits = tokenizers.pre_tokenizers
    reference = splits.Sequence([splits.Split(tokenizers.Regex(p), "isolated") for p in patterns])
    # llama.cpp spells out the letter cases of a contraction, which leaves out the long s.
    extra = ["IMGIMGABZ", "<sentinel:7>", " " * 700, "한글ㄅ", "\u200c", "/", "ab cd"]
    texts = [text for text in hard_texts(extra, 400) if "ſ" not in text]
    expected = [[part.encode() for part, _ in reference.pre_tokenize_str(text)] for text in texts]
    found = pieces("plain", texts, *recipes.named(pre).pre_tokenizers)
    pairs.assert_rows_equal(texts, found, expected)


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

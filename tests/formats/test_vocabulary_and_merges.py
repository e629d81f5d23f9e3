import json
import shutil

import numpy as np
import pytest
import tokenizers

from keras_bpe.formats.loading import load
from keras_bpe.formats.vocabulary_and_merges import from_vocabulary
from keras_bpe.spec.plain import PlainEncoder
from tests.formats import samples
from tests.formats.samples import assert_same_ids, write
from tests.support import real_tokenizers

VOCABULARY = samples.byte_level_json()["model"]["vocab"]
PAIRS = samples.byte_level_json()["model"]["merges"]


def assert_is_the_sample(spec):
    reference = tokenizers.Tokenizer.from_str(json.dumps(samples.byte_level_json()))
    assert_same_ids(PlainEncoder(spec), reference, "\n".join(samples.SENTENCES))


@pytest.mark.parametrize("name", ["gpt2", "roberta", "whisper"])
def test_real_pair_equals_its_tokenizer_json(name, tmp_path):
    ignore = shutil.ignore_patterns("tokenizer.json")
    loaded = load(shutil.copytree(real_tokenizers.folder(name), tmp_path / name, ignore=ignore))
    encoder, reference = PlainEncoder(loaded.spec), real_tokenizers.reference(name)
    # Without tokenizer.json, transformers' `<mask>` does not swallow the space before it.
    for text in (text for text in samples.hard_texts() if "<mask>" not in text):
        assert_same_ids(encoder, reference, text)
    whole = samples.real(name).spec
    assert loaded.conflicts == []
    assert loaded.spec.special_ids == whole.special_ids
    assert (loaded.spec.start_id, loaded.spec.end_id) == (whole.start_id, whole.end_id)


def test_roberta_needs_no_side_files(tmp_path):
    for name in "vocab.json", "merges.txt":
        shutil.copy(real_tokenizers.folder("roberta") / name, tmp_path)
    spec, whole = load(tmp_path).spec, samples.real("roberta").spec
    assert_same_ids(PlainEncoder(spec), real_tokenizers.reference("roberta"), "<s>a <mask></s>")
    assert (spec.template, spec.trim_offsets) == (whole.template, whole.trim_offsets)
    assert (spec.start_id, spec.pad_id, spec.end_id, spec.unknown_id) == (0, 1, 2, 3)


def test_tokenizer_config_picks_the_pipeline(tmp_path):
    write(tmp_path / "vocab.json", VOCABULARY)
    write(tmp_path / "merges.txt", samples.merges_txt())
    write(tmp_path / "tokenizer_config.json", {"tokenizer_class": "Qwen2Tokenizer"})
    spec, qwen = load(tmp_path).spec, samples.real("qwen3").spec
    assert (spec.normalizers, spec.pre_tokenizers) == (qwen.normalizers, qwen.pre_tokenizers)

    write(tmp_path / "tokenizer_config.json", {"add_prefix_space": True})
    assert list(PlainEncoder(load(tmp_path).spec).pieces("a b")) == [" a", " b"]


@pytest.mark.parametrize(
    "names",
    [
        ("vocab.json", "merges.txt"),
        ("encoder.json", "vocab.bpe"),
        ("Vocab.JSON", "MERGES.TXT"),
        ("gpt2-vocab.json", "gpt2-merges.txt"),
    ],
)
def test_either_file_finds_the_other(names, tmp_path):
    paths = write(tmp_path / names[0], VOCABULARY), write(tmp_path / names[1], samples.merges_txt())
    for path in paths:
        assert_is_the_sample(load(path).spec)


@pytest.mark.parametrize(
    "merges",
    [PAIRS, list(map(tuple, PAIRS)), samples.merges_txt().splitlines()],
)
def test_merges_as_strings_or_pairs(merges):
    spec = from_vocabulary({token: np.int64(id) for token, id in VOCABULARY.items()}, iter(merges))
    assert_is_the_sample(spec)
    assert spec.added_tokens == ()


def test_paths_as_people_save_them(tmp_path):
    merges = "\ufeff" + samples.merges_txt().replace("\n", " \r\n\r\n")
    vocabulary = write(tmp_path / "v", "\ufeff" + json.dumps(VOCABULARY))
    assert_is_the_sample(from_vocabulary(str(vocabulary), write(tmp_path / "m", merges)))


@pytest.mark.parametrize(
    ("vocabulary", "merges", "message"),
    [
        ({}, [], "vocabulary is empty"),
        (["a"], [], "`vocabulary` must be a dict or a path"),
        ({"a": 0}, None, "`merges` must be a list or a path"),
        ({"a": 0, "b": 0}, [], "'a' and 'b' have the same id, 0"),
        ({"a": -1}, [], "An id is an integer.*'a' has -1"),
        ({"a": 2**40}, [], "An id is an integer"),
        ({"a": "0"}, [], "An id is an integer"),
        ({b"a": 0}, [], "A token is a string"),
        ({"\ud800": 0}, [], "lone surrogate"),
        ({"a": 0}, ["a a"], "Merge 1.*needs the token 'aa'"),
        ({"a": 0, "aa": 1}, ["a a", "a a a"], "Merge 2 must be two tokens"),
        ({"a": 0}, [("a", 1)], "Merge 1 must be two tokens"),
    ],
)
def test_wrong_arguments(vocabulary, merges, message):
    with pytest.raises(ValueError, match=message):
        from_vocabulary(vocabulary, merges)


def test_word_suffixes_are_refused(tmp_path):
    write(tmp_path / "vocab.json", VOCABULARY | {"e</w>": 300})
    write(tmp_path / "merges.txt", samples.merges_txt())
    with pytest.raises(ValueError, match="end_of_word_suffix"):
        load(tmp_path)

import json
import pickle
import shutil
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path

import pytest
import sentencepiece
import tokenizers
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from keras_bpe import Tokenizer
from keras_bpe.core.vocabulary import setup_of
from keras_bpe.formats.loading import load
from keras_bpe.formats.saving import save_folder, save_tokenizer_json
from keras_bpe.formats.tied_ranks import in_list_order
from keras_bpe.spec import steps
from keras_bpe.spec.description import AddedToken, Spec
from keras_bpe.spec.model import Model
from keras_bpe.spec.patterns import PATTERNS
from keras_bpe.spec.plain import PlainEncoder
from tests.formats import samples
from tests.formats.pipelines import ADDED_TEXTS, pipelines
from tests.formats.samples import write
from tests.support import other_references, real_tokenizers
from tests.support.variants import every

PIPELINES = pipelines()


def saved(spec, folder):
    """Saves `spec`, and returns it as Hugging Face and as we read it back."""
    save_folder(spec, folder)
    loaded = load(folder)
    assert loaded.conflicts == []
    for name in (
        "start_id",
        "end_id",
        "pad_id",
        "unknown_id",
        "template",
        "trim_offsets",
        "tokens",
    ):
        assert getattr(loaded.spec, name) == getattr(spec, name), name
    return tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")), PlainEncoder(loaded.spec)


def assert_gives_plain_ids(spec, folder, expected_ids, texts):
    theirs, ours = saved(spec, folder)
    theirs.encode_special_tokens = True
    for text in texts:
        assert theirs.encode(text).ids == ours.encode(text, allowed=()) == expected_ids(text), text


@pytest.fixture
def tiny(tmp_path):
    return load(write(tmp_path / "tiny.json", samples.byte_level_json())).spec


def test_real_tokenizers(tmp_path, everything):
    for name in real_tokenizers.NAMES if everything else ("roberta", "whisper", "pythia", "llama2"):
        assert_saves_like_the_original(name, tmp_path / name)


def assert_saves_like_the_original(name, folder):
    theirs, ours = saved(samples.real(name).spec, folder)
    original = real_tokenizers.shared_reference(name)
    for text in samples.hard_texts():
        expected, found = original.encode(text, "pair"), theirs.encode(text, "pair")
        assert (found.ids, found.offsets) == (expected.ids, expected.offsets)
        assert theirs.decode(found.ids) == original.decode(found.ids)
    for case in real_tokenizers.hard_cases(name):
        allowed = {"all": None, "none": ()}.get(case["allowed_special"], case["allowed_special"])
        assert ours.encode(case["text"], allowed) == case["ids"]


@pytest.mark.parametrize("name", PIPELINES)
def test_every_setting(name, tmp_path):
    path = write(tmp_path / "original.json", PIPELINES[name])
    spec, original = load(path).spec, tokenizers.Tokenizer.from_file(str(path))
    theirs, _ = saved(spec, tmp_path / "saved")
    again = load(tmp_path / "saved").spec
    for part in ("added_tokens", "normalizers", "pre_tokenizers", "decoders"):
        assert getattr(again, part) == getattr(spec, part)
    text = " " + " ".join((*samples.SENTENCES, *ADDED_TEXTS, "a--b $1"))
    ids = original.encode(text, text).ids
    assert theirs.encode(text, text).ids == ids
    assert theirs.decode(ids) == original.decode(ids)


@pytest.mark.integration
def test_real_rank_file(tmp_path, everything):
    for name in other_references.TIKTOKEN_NAMES if everything else ["llama3"]:
        spec, reference = samples.real_ranks(name).spec, other_references.tiktoken_encoding(name)
        assert_gives_plain_ids(spec, tmp_path, reference.encode_ordinary, samples.hard_texts())


@pytest.mark.parametrize("name", every(3, real_tokenizers.SENTENCEPIECE_FILES[::2]))
def test_real_sentencepiece_model(name, tmp_path):
    spec = samples.real_sentencepiece(name).spec
    runs = ["a" + " " * length + end for length in range(70) for end in ("", "b")]
    lookalikes = [f"[REFERENCE_DOC_1]{token}[REF]" for token in spec.tokens[:800]]
    texts = [*samples.hard_texts(), *runs, *lookalikes, "[REF]", " [REF] a[/REF]"]
    reference = other_references.sentencepiece_processor(name)
    assert_gives_plain_ids(spec, tmp_path, reference.encode, texts)


@pytest.mark.parametrize("add_dummy_prefix", [True, False])
def test_user_defined_pieces_with_squeezed_spaces(add_dummy_prefix, tmp_path):
    data = samples.sentencepiece_model(
        user_defined_symbols=["<x>", "<x>>"], add_dummy_prefix=add_dummy_prefix
    )
    spec = load(write(tmp_path / "m", data)).spec
    texts = ["<x>", " <x>>  the<x><s>", "<x>the <unk> ▁ ", "<x></s>", "??<x>", "  "]
    reference = sentencepiece.SentencePieceProcessor(model_proto=data)
    assert_gives_plain_ids(spec, tmp_path / "saved", reference.encode, texts)


def test_ids_after_a_gap_stay(tiny, tmp_path):
    spec = tiny.with_added_tokens([AddedToken("<late>", 500), AddedToken("<early>", 400)])
    theirs, ours = saved(spec, tmp_path)
    text = "<late><early><|endoftext|>"
    assert theirs.encode(text).ids == ours.encode(text) == [500, 400, 300]


def test_prefix_space_before_another_pattern(tiny, tmp_path):
    spec = replace(tiny, pre_tokenizers=(steps.PrefixSpace(), steps.Split(PATTERNS["llama3"])))
    theirs, _ = saved(spec, tmp_path)
    pieces = [piece for piece, _ in theirs.pre_tokenizer.pre_tokenize_str("a,1234")]
    assert pieces == ["Ġa", ",", "123", "4"]


def test_an_ordinary_pad_token_stays_ordinary(tiny, tmp_path):
    save_folder(replace(tiny, pad_id=0, start_id=None), tmp_path)
    spec = load(tmp_path).spec
    assert (spec.pad_id, spec.start_id, spec.special_ids) == (0, None, {"<|endoftext|>": 300})


def test_an_earlier_tokenizer_leaves_no_trace(tiny, tmp_path):
    write(tmp_path / "added_tokens.json", {"<old>": 301})
    write(tmp_path / "special_tokens_map.json", {"eos_token": "<old>"})
    weights = write(tmp_path / "model.weights.h5", "weights")
    save_folder(tiny, tmp_path)
    assert "<old>" not in load(tmp_path).spec.ids
    assert weights.read_text() == "weights"


def test_an_id_that_cannot_be_pinned_is_refused(tiny, tmp_path):
    model = replace(tiny.model, ignore_merges=True)
    spec = replace(tiny, model=model).with_added_tokens([AddedToken("Ġword", 400)])
    with pytest.raises(ValueError, match="'Ġword' cannot be written.*gap"):
        save_tokenizer_json(spec, tmp_path / "refused.json")
    assert not (tmp_path / "refused.json").exists()


def _character_spec(ranks):
    ranks = {"a": 9, "b": 9} | ranks
    model = Model.from_ranks({token: id for id, token in enumerate(ranks)}, ranks, byte_level=False)
    return Spec(model, pre_tokenizers=(), decoders=())


def test_ties_that_no_order_expresses_are_refused(tmp_path):
    with pytest.raises(ValueError, match="tied ranks of 'ab' and 'ba'"):
        save_tokenizer_json(_character_spec({"ab": 0, "ba": 0}), tmp_path / "tokenizer.json")


@settings(max_examples=100)
@given(st.dictionaries(st.text("ab", min_size=2, max_size=4), st.integers(0, 2), max_size=10))
def test_an_accepted_order_of_ties_changes_no_ids(ranks):
    spec = _character_spec(ranks)
    try:
        merges = in_list_order(spec.model)
    except ValueError:
        reject()
    pairs = [
        (spec.tokens[left], spec.tokens[right]) for left, right, *_ in zip(*merges, strict=True)
    ]
    listed, tied = tokenizers.models.BPE(spec.ids, pairs), PlainEncoder(spec)
    for text in map("".join, product("ab", repeat=7)):
        assert [token.id for token in listed.tokenize(text)] == tied.encode(text)


@pytest.mark.parametrize(
    ("name", "attribute"),
    [("modernbert", "mask_token"), ("roberta", "mask_token"), ("whisper", "model_max_length")],
)
def test_saving_into_a_models_own_folder_keeps_what_is_not_ours(name, attribute, tmp_path):
    folder = shutil.copytree(real_tokenizers.folder(name), tmp_path / name)
    before = other_references.auto_tokenizer(folder)
    save_folder(samples.real(name).spec, folder)
    after = other_references.auto_tokenizer(folder)
    assert (type(after), getattr(after, attribute)) == (type(before), getattr(before, attribute))
    assert len(after) == len(before)
    assert after("Hello  wörld").input_ids == before("Hello  wörld").input_ids


def test_a_config_of_another_tokenizer_loses_its_tokens_and_class(tiny, tmp_path):
    write(tmp_path / "tokenizer.json", samples.character_json())
    old = {"tokenizer_class": "Other", "mask_token": "<m>", "model_max_length": 7}
    write(tmp_path / "tokenizer_config.json", old | {"additional_special_tokens": ["<a>"]})
    save_folder(tiny, tmp_path)
    config = json.loads((tmp_path / "tokenizer_config.json").read_bytes())
    assert list(map(config.get, old)) == ["PreTrainedTokenizerFast", None, 7]
    assert load(tmp_path).spec.tokens == tiny.tokens


def test_further_chat_templates_keep_their_default(tiny, tmp_path):
    (tmp_path / "additional_chat_templates").mkdir()
    write(tmp_path / "additional_chat_templates" / "tools.jinja", "{{ tools }}")
    write(tmp_path / "chat_template.jinja", "{{ old }}")
    save_folder(replace(tiny, chat_template="{{ new }}"), tmp_path)
    templates = other_references.auto_tokenizer(tmp_path).chat_template
    assert templates == {"default": "{{ new }}", "tools": "{{ tools }}"}


def test_a_save_that_stops_between_two_files_does_not_load(tiny, tmp_path, monkeypatch):
    save_folder(tiny, tmp_path)
    renames, rename = [], Path.replace

    def only_one(draft, target):
        renames.append(target)
        return rename(draft, target) if len(renames) == 1 else sys.exit()

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Path, "replace", only_one)
        save_folder(tiny.with_added_tokens([AddedToken("<new>")]), tmp_path)
    with pytest.raises(ValueError, match="was interrupted.*Save it again"):
        load(tmp_path)
    save_folder(tiny, tmp_path)
    assert load(tmp_path).spec.tokens == tiny.tokens


@pytest.mark.parametrize("has_jinja_files", [False, True])
def test_every_setting_that_the_files_can_hold_comes_back(has_jinja_files, tmp_path):
    templates = {"default": "{{ messages }}", "tool_use": "{{ tools }}"}
    config = {"model_max_length": 77, "image_token": "<i>", "chat_template": templates}
    write(tmp_path / "tokenizer.json", samples.byte_level_json())
    write(tmp_path / "tokenizer_config.json", config)
    write(tmp_path / "generation_config.json", {"eos_token_id": [300, 301]})
    sides = {"padding_side": "left", "truncation_side": "left"}
    ours = Tokenizer.from_pretrained(tmp_path, allowed_special="none", add_end_token=True, **sides)
    (folder := tmp_path / "new").mkdir()
    if has_jinja_files:
        write(folder / "chat_template.jinja", "{{ old }}")
    pickle.loads(pickle.dumps(ours)).save_pretrained(folder)

    again, theirs = Tokenizer.from_pretrained(folder), other_references.auto_tokenizer(folder)
    texts, cut = ["a", "the ferry<|endoftext|>"], {"truncation": True, "max_length": 4}
    expected = ours.replace(sequence_length=4).encode_batch(texts).padded()["token_ids"].tolist()
    assert theirs(texts, padding=True, split_special_tokens=True, **cut).input_ids == expected
    assert (
        again.replace(sequence_length=4).encode_batch(texts).padded()["token_ids"].tolist()
        == expected
    )
    assert (again.end_token_ids, again.image_token_id) == ([300, 301], 301)
    assert setup_of(again).spec.preferences.named_templates == {"tool_use": "{{ tools }}"}
    assert (theirs.model_max_length, theirs.chat_template, theirs.image_token) == (
        77,
        templates,
        "<i>",
    )


def test_a_generation_config_keeps_its_other_keys(tiny, tmp_path):
    path = write(tmp_path / "generation_config.json", {"eos_token_id": [1, 2], "top_k": 5})
    save_folder(tiny, tmp_path)
    assert json.loads(path.read_bytes()) == {"eos_token_id": [300], "top_k": 5}


def test_a_models_own_stop_ids_stay(tiny, tmp_path):
    path = write(tmp_path / "generation_config.json", {"eos_token_id": [1, 300]})
    save_folder(tiny, tmp_path)
    assert json.loads(path.read_bytes()) == {"eos_token_id": [1, 300]}


@pytest.mark.parametrize(("allowed", "expected"), [(["<a>"], [301]), ([], [])])
def test_a_choice_of_special_tokens_comes_back(allowed, expected, tiny, tmp_path):
    Tokenizer(tiny).with_special_tokens(["<a>"], allowed_special=allowed).save_pretrained(tmp_path)
    again = pickle.loads(pickle.dumps(Tokenizer.from_pretrained(tmp_path)))
    assert [id for id in again.encode("<a><|endoftext|>") if id >= 300] == expected
    assert other_references.auto_tokenizer(tmp_path)("").input_ids == []


def test_the_named_templates_of_another_vocabulary_go(tiny, tmp_path):
    Tokenizer({"x": 0}, []).save_pretrained(tmp_path)
    (tmp_path / "additional_chat_templates").mkdir()
    write(tmp_path / "additional_chat_templates" / "tools.jinja", "<|endoftext|>{{ tools }}")
    save_folder(tiny, tmp_path)
    assert Tokenizer.from_pretrained(tmp_path).encode("<|endoftext|>") == [300]

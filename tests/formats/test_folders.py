"""Folders without a tokenizer.json, against what transformers makes of them, and presets."""

import json
import shutil

import pytest

from keras_bpe import KerasHubTokenizer, Tokenizer
from keras_bpe.core.vocabulary import setup_of
from keras_bpe.pipelines.shards.manifest import describe_tokenizer
from tests.formats import samples
from tests.formats.samples import write
from tests.support import real_tokenizers
from tests.support.other_references import auto_tokenizer

PAIR = ("vocab.json", "merges.txt")
LLAMA = {"tokenizer_class": "LlamaTokenizer", "bos_token": "<s>", "eos_token": "</s>"}
OPT = {"bos_token": "</s>", "eos_token": "</s>", "unk_token": "</s>", "add_bos_token": True}
FOLDERS = {
    "GPT-2": ("gpt2", {"tokenizer_class": "GPT2Tokenizer"}),
    "OPT": ("roberta", {"tokenizer_class": "GPT2Tokenizer", **OPT}),
    "RoBERTa": ("roberta", {"tokenizer_class": "RobertaTokenizer"}),
    "BART": ("roberta", {"tokenizer_class": "BartTokenizer", "add_prefix_space": True}),
    "Qwen": ("gpt2", {"tokenizer_class": "Qwen2Tokenizer"}),
    "NeoX": ("gpt2", {"tokenizer_class": "GPTNeoXTokenizer", "add_eos_token": True}),
    "Whisper": ("whisper", None),
    "Mistral": (None, LLAMA | {"add_bos_token": True, "add_eos_token": False}),
    "Mistral, both ends": (None, LLAMA | {"add_bos_token": True, "add_eos_token": True}),
    "Mistral, no prefix": (None, LLAMA | {"add_bos_token": True, "add_prefix_space": False}),
    "Mistral, no flag": (None, LLAMA),
}


@pytest.mark.integration
@pytest.mark.parametrize("kind", FOLDERS)
def test_the_template_is_that_of_transformers(kind, tmp_path):
    folder = folder_of(kind, tmp_path)
    ours, theirs = (
        Tokenizer.from_pretrained(folder, add_special_tokens=True),
        auto_tokenizer(folder),
    )
    assert ours.encode("Hello wo\u0308rld 123") == theirs("Hello wo\u0308rld 123").input_ids
    pair, expected = (
        ours.encode_batch(["Is"], ["it"]),
        theirs("Is", "it", return_token_type_ids=True),
    )
    assert pair.token_ids.tolist() == expected.input_ids
    assert pair.segment_ids.tolist() == expected.token_type_ids


def folder_of(kind, folder):
    name, config = FOLDERS[kind]
    if name is None:
        shutil.copy(real_tokenizers.mistral_file("tokenizer.model.v1"), folder / "tokenizer.model")
    else:
        for file in PAIR if config else (*PAIR, "tokenizer_config.json", "added_tokens.json"):
            shutil.copy(real_tokenizers.folder(name) / file, folder)
    if config:
        write(folder / "tokenizer_config.json", config)
    return folder


@pytest.mark.parametrize(
    ("kind", "ids"),
    [
        ("OPT", [2, 31414, 232]),
        ("Mistral", [1, 22557, 1526]),
        ("Mistral, no prefix", [1, 16230, 1526]),
    ],
)
def test_add_bos_token_as_transformers_5_applies_it(kind, ids, tmp_path):
    ours = Tokenizer.from_pretrained(folder_of(kind, tmp_path), add_special_tokens=True)
    assert ours.encode("Hello world") == ids


@pytest.mark.parametrize("control_symbols", [[], [f"<spare{n}>" for n in range(9)]])
def test_a_config_renames_a_piece_of_sentencepiece(control_symbols, tmp_path):
    write(
        tmp_path / "tokenizer.model", samples.sentencepiece_model(control_symbols=control_symbols)
    )
    before = Tokenizer.from_pretrained(tmp_path)
    size, old_piece = before.vocabulary_size(), before.decode([10])
    entries = {"10": samples.added("<|im_end|>", 10)}
    write(
        tmp_path / "tokenizer_config.json",
        {"eos_token": "<|im_end|>", "added_tokens_decoder": entries},
    )
    ours = Tokenizer.from_pretrained(tmp_path)
    assert (ours.end_token_id, ours.encode("<|im_end|>"), ours.vocabulary_size()) == (
        10,
        [10],
        size,
    )
    assert 10 in before.encode(old_piece) and 10 not in ours.encode(old_piece)


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("tokenizer_config.json", {"tokenizer_class": "NextTokenizer"}, "'Next' is not known"),
        ("tokenizer_config.json", {"tokenizer_class": "PreTrainedTokenizerFast"}, "is not known"),
        ("config.json", {"model_type": "cohere"}, "'Cohere' is not known"),
        ("config.json", {"model_type": "llama"}, "'llama' is not known"),
    ],
)
def test_a_pair_whose_split_is_not_known_needs_a_pattern(file, content, cause, tmp_path):
    write(tmp_path / "vocab.json", samples.byte_level_json()["model"]["vocab"])
    write(tmp_path / "merges.txt", samples.merges_txt())
    write(tmp_path / file, content)
    with pytest.raises(ValueError, match=f"{file}.*{cause}.*`pattern`"):
        Tokenizer.from_pretrained(tmp_path)
    assert len(Tokenizer.from_pretrained(tmp_path, pattern="llama3").explain("1234").pieces) == 2


@pytest.mark.integration
def test_a_vocabulary_shows_that_gpt2s_split_is_not_its_own(tmp_path):
    for name, sign in ("smollm2", "no token joins two digits"), ("llama3", "it has the token"):
        real_tokenizers.shared_reference(name).model.save(str(tmp_path))
        with pytest.raises(ValueError, match=f"not made with GPT-2's split: {sign}.*`pattern`"):
            Tokenizer.from_pretrained(tmp_path)
    assert Tokenizer.from_pretrained(tmp_path, pattern="llama3").encode("2024") == [2366, 19]


@pytest.mark.parametrize("lost", [1, 400])
@pytest.mark.parametrize("kind", ["GPT-2", "RoBERTa"])
def test_merges_that_end_early_are_refused(kind, lost, tmp_path):
    merges = folder_of(kind, tmp_path) / "merges.txt"
    write(merges, b"\n".join(merges.read_bytes().splitlines()[:-lost]))
    with pytest.raises(ValueError, match=f"merges.txt: No merge gives {lost} of .*cut short"):
        Tokenizer.from_pretrained(tmp_path)


def test_whispers_language_and_task(tmp_path):
    config = folder_of("Whisper", tmp_path) / "tokenizer_config.json"
    write(config, json.loads(config.read_bytes()) | {"language": "fr", "task": "transcribe"})
    ours = Tokenizer.from_pretrained(tmp_path, add_special_tokens=True)
    assert ours.encode("") == [50258, 50265, 50359, 50363, 50257]  # As transformers 5 gives.
    write(config, json.loads(config.read_bytes()) | {"language": "french"})
    with pytest.raises(ValueError, match="give a language as its code"):
        Tokenizer.from_pretrained(tmp_path)
    ours.save_pretrained(tmp_path)  # Its tokenizer.json has the code.
    assert Tokenizer.from_pretrained(tmp_path).encode("") == ours.encode("")


def test_an_end_id_that_another_tokenizer_left_is_not_taken(tmp_path):
    write(tmp_path / "tokenizer.json", samples.byte_level_json())
    write(tmp_path / "generation_config.json", {"eos_token_id": 2})
    assert Tokenizer.from_pretrained(tmp_path).end_token_ids == [300]


def test_preferences_are_shown_and_stored_but_change_no_fingerprint(tmp_path):
    write(tmp_path / "tokenizer.json", samples.byte_level_json())
    bare = Tokenizer.from_pretrained(tmp_path)
    write(
        tmp_path / "tokenizer_config.json", {"split_special_tokens": True, "padding_side": "Left"}
    )
    write(tmp_path / "generation_config.json", {"eos_token_id": [7, 300, 10**6]})
    ours = Tokenizer.from_pretrained(tmp_path)
    assert 300 not in ours.encode("<|endoftext|>") and ours.encode("<|endoftext|>", "all") == [300]
    assert Tokenizer.from_pretrained(tmp_path, allowed_special="all").allowed_special == "all"
    assert describe_tokenizer(ours) == describe_tokenizer(bare)
    assert (bare.padding_side, bare.end_token_ids) == ("right", [300])
    ours.save_pretrained(tmp_path)
    for same in (
        ours,
        Tokenizer.from_config(ours.get_config()),
        Tokenizer.from_pretrained(tmp_path),
    ):
        assert same.padding_side == "left"
        assert (same.end_token_ids, same.allowed_special) == ([300, 7], "none")


def preset(folder, class_name):
    """`tests/layers/with_keras_hub.py` reads presets that keras-hub itself wrote."""
    assets = folder / "assets" / "tokenizer"
    assets.mkdir(parents=True)
    write(
        assets / "vocabulary.json",
        samples.byte_level_json()["model"]["vocab"] | {"<|endoftext|>": 300},
    )
    write(assets / "merges.txt", samples.merges_txt())
    write(folder / "tokenizer.json", {"class_name": class_name, "config": {}})
    return folder


def test_a_preset_has_its_classs_split_and_tokens(tmp_path):
    ours = Tokenizer.from_pretrained(preset(tmp_path, "QwenTokenizer"))
    pieces = ours.explain("12<|endoftext|>").pieces
    assert [piece.text for piece in pieces] == [b"1", b"2", b"<|endoftext|>"]
    assert ours.end_token_id == 300
    assert (
        setup_of(Tokenizer.from_pretrained(tmp_path, pattern="gpt2")).spec.normalizers
        == setup_of(ours).spec.normalizers
    )
    with pytest.raises(FileExistsError, match="is a keras-hub preset"):
        ours.save_pretrained(tmp_path)


def test_a_preset_of_an_unknown_class_needs_a_pattern(tmp_path):
    with pytest.raises(ValueError, match="'NextTokenizer' is not known. Pass it as `pattern`"):
        Tokenizer.from_pretrained(preset(tmp_path, "NextTokenizer"))
    assert len(Tokenizer.from_pretrained(tmp_path, pattern="llama3").explain("1234").pieces) == 2
    shutil.rmtree(tmp_path / "assets")
    with pytest.raises(ValueError, match="holds no BPE tokenizer"):
        Tokenizer.from_pretrained(tmp_path)


def test_our_own_preset_loads(tmp_path):
    KerasHubTokenizer({"a": 0, "b": 1, "ab": 2}, ["a b"]).save_to_preset(tmp_path)
    assert (
        json.loads((tmp_path / "tokenizer.json").read_bytes())["class_name"] == "KerasHubTokenizer"
    )
    assert Tokenizer.from_pretrained(tmp_path).encode("aab") == [0, 2]

import pytest

from keras_bpe import BytePairTokenizer, Tokenizer
from keras_bpe.formats.loading import load
from keras_bpe.spec.plain import PlainEncoder
from tests.formats import samples
from tests.formats.samples import added, write

END = "<|endoftext|>"


@pytest.fixture
def folder_with(tmp_path):
    def loaded(**side_files):
        write(tmp_path / "tokenizer.json", samples.byte_level_json())
        for name, content in side_files.items():
            write(tmp_path / f"{name}.json", content)
        return load(tmp_path)

    return loaded


def numbered(*tokens):
    return {"added_tokens_decoder": {str(token["id"]): token for token in tokens}}


def assert_one_conflict(loaded, *words):
    [conflict] = loaded.conflicts
    assert all(word in conflict for word in words), conflict


@pytest.mark.parametrize(
    ("name", "roles"),
    [
        ("gpt2", (50256, 50256, None, 50256)),
        ("roberta", (0, 2, 1, 3)),
        ("modernbert", (50281, 50282, 50283, 50280)),
        ("qwen3", (None, 151645, 151643, None)),
        ("deepseek_v3", (0, 1, 1, None)),
        ("gemma3", (2, 106, 0, 3)),
    ],
)
def test_roles_of_real_tokenizers(name, roles):
    spec = samples.real(name).spec
    assert (spec.start_id, spec.end_id, spec.pad_id, spec.unknown_id) == roles


def test_an_untidy_folder(folder_with):
    loaded = folder_with(
        tokenizer_config=numbered(
            added("", 301),
            added("<im>", 302),
            added("plain", 303, special=False),
            added("<im>end", 304),
        )
        | {"eos_token": {"content": "<im>end"}, "pad_token": "<im>end", "unk_token": ""},
        added_tokens={"<im>": 302, "left over": 305},
        config={"vocab_size": 307, "eos_token_id": [300, 304], "pad_token_id": -1, "x": 1e999},
    )
    spec = loaded.spec
    assert PlainEncoder(spec).encode("<im>end<im>plain") == [304, 302, 303]
    assert spec.special_ids == {END: 300, "<im>": 302, "<im>end": 304}
    assert (spec.end_id, spec.pad_id, spec.unknown_id, len(spec.tokens)) == (304, 304, None, 305)
    assert loaded.conflicts == []
    assert loaded.sources["end token"] == "tokenizer_config.json"
    assert loaded.sources["added tokens"] == "tokenizer.json, tokenizer_config.json"


def test_the_configs_flags_win(folder_with):
    loaded = folder_with(tokenizer_config=numbered(added(END, 300, lstrip=True)))
    assert PlainEncoder(loaded.spec).encode("  " + END) == [300]
    assert_one_conflict(loaded, "lstrip=True in tokenizer_config.json", "False in tokenizer.json")


def test_normalized_does_not_matter_without_a_normalizer(folder_with):
    assert folder_with(tokenizer_config=numbered(added(END, 300, normalized=True))).conflicts == []


def test_a_token_keeps_its_id(folder_with):
    loaded = folder_with(added_tokens={END: 301})
    assert loaded.spec.ids[END] == 300
    assert_one_conflict(loaded, "300 in tokenizer.json", "301 in added_tokens.json")


def test_two_tokens_for_one_id_are_refused(folder_with):
    with pytest.raises(
        ValueError, match="Id 300 is .* in tokenizer.json, but '<b>' in tokenizer_c"
    ):
        folder_with(tokenizer_config=numbered(added("<b>", 300)))


def test_new_tokens_are_numbered_in_transformers_order(folder_with):
    config = {"image_token": "<i>", "pad_token": "<p>", "unk_token": "<u>"}
    spec = folder_with(tokenizer_config=config).spec
    assert spec.tokens[301:] == ("<u>", "<p>", "<i>")
    assert BytePairTokenizer(spec).image_token_id == Tokenizer(spec).image_token_id == 303


def test_named_tokens_are_special_and_missing_ones_come_last(folder_with):
    spec = folder_with(
        added_tokens={"<a>": 301, "<b>": 302},
        special_tokens_map={"pad_token": "<pad>", "additional_special_tokens": ["<b>"]},
    ).spec
    assert spec.special_ids == {END: 300, "<b>": 302, "<pad>": 303}


@pytest.mark.parametrize(("newer", "winner"), [(False, "<map>"), (True, END)])
def test_the_map_beats_only_a_config_in_the_older_layout(newer, winner, folder_with):
    config = {"eos_token": END} | (numbered(added(END, 300)) if newer else {})
    loaded = folder_with(tokenizer_config=config, special_tokens_map={"eos_token": "<map>"})
    assert loaded.spec.tokens[loaded.spec.end_id] == winner
    assert ("<map>" in loaded.spec.ids) != newer


def test_the_models_config_comes_last(folder_with):
    loaded = folder_with(
        tokenizer_config=numbered(added("<a>", 301)) | {"eos_token": END, "bos_token": None},
        config={"eos_token_id": 301, "bos_token_id": 301, "pad_token_id": 301},
    )
    assert (loaded.spec.start_id, loaded.spec.end_id, loaded.spec.pad_id) == (None, 300, 301)
    assert_one_conflict(loaded, "(300) in tokenizer_config.json", "(301) in config.json")


@pytest.mark.parametrize("id", [0, 999])
def test_it_gives_no_role_to_an_ordinary_token_or_an_unused_id(id, folder_with):
    assert folder_with(config={"pad_token_id": id}).spec.pad_id is None


def test_without_a_class_the_pipeline_beats_the_configs_prefix_space(folder_with):
    loaded = folder_with(tokenizer_config={"add_prefix_space": True})
    assert list(PlainEncoder(loaded.spec).pieces("a")) == ["a"]
    assert_one_conflict(loaded, "False in tokenizer.json", "True in tokenizer_config.json")

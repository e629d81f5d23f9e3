import shutil

import pytest

from keras_bpe.formats.loading import load
from tests.formats import samples
from tests.formats.samples import write


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    write(folder / "tokenizer.json", samples.byte_level_json())
    write(folder / "vocab.json", samples.byte_level_json()["model"]["vocab"])
    write(folder / "merges.txt", samples.merges_txt())
    write(folder / "tokenizer.model", samples.sentencepiece_model())
    write(folder / "tokenizer_config.json", {"pad_token": "<pad>"})
    write(folder / "model.safetensors", "weights")
    return folder


def test_order_of_main_files(folder):
    for format, file in [
        ("tokenizer.json", "tokenizer.json"),
        ("vocabulary and merges", "merges.txt"),
        ("SentencePiece", "tokenizer.model"),
    ]:
        assert load(folder).sources["format"] == format
        (folder / file).unlink()
    with pytest.raises(FileNotFoundError, match="holds no BPE tokenizer"):
        load(folder)


@pytest.mark.parametrize("name", ["tokenizer.json", "vocab.json", "merges.txt", "tokenizer.model"])
def test_a_file_of_a_models_folder_is_read_with_its_side_files(name, folder):
    spec = load(folder / name).spec
    assert spec.tokens[spec.pad_id] == "<pad>"


def test_any_other_file_is_read_alone(folder):
    assert load(shutil.copy(folder / "tokenizer.json", folder / "mine.json")).spec.pad_id is None


def test_a_pair_beside_another_tokenizer_json_is_refused(folder):
    write(folder / "tokenizer.json", samples.character_json())
    with pytest.raises(ValueError, match="differ from the tokenizer.json"):
        load(folder / "vocab.json")


def test_content_decides_the_format_and_letter_case_does_not_matter(tmp_path):
    write(tmp_path / "Tokenizer.MODEL", samples.tekken_json())
    write(tmp_path / "Tokenizer_Config.json", {"pad_token": "<unk>"})
    loaded = load(tmp_path)
    assert (loaded.sources["format"], loaded.spec.pad_id) == ("tekken", 0)


def test_several_candidates_are_not_guessed_among(tmp_path):
    write(tmp_path / "a.model", "")
    write(tmp_path / "b.model", "")
    with pytest.raises(ValueError, match="a.model, b.model.*Name one"):
        load(tmp_path)


def test_rank_options_are_for_rank_files(folder):
    with pytest.raises(ValueError, match="`pattern` is for tiktoken rank files, GGUF"):
        load(folder, pattern="gpt2")


@pytest.mark.parametrize("source", ["./absent", "/absent/model", "a/b/c", "absent/tokenizer.json"])
def test_a_mistyped_path_is_not_looked_for_on_the_hub(source):
    with pytest.raises(FileNotFoundError, match="There is no file or folder"):
        load(source)

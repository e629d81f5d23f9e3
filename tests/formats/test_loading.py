import huggingface_hub
import pytest

from keras_bpe.formats import load
from tests.formats import samples
from tests.formats.samples import write
from tests.support import real_tokenizers
from tests.support.downloads import Unavailable


class FakeHub:
    """Stands in for huggingface_hub, with one repository and a cache."""

    def __init__(self, repository, cache):
        self.repository, self.cache, self.online = repository, cache, True
        self.revisions = set()

    def list_repo_files(self, name, revision):
        if not self.online:
            raise ConnectionError("offline")
        return [path.name for path in self.repository.iterdir()] + ["original/tokenizer.model"]

    def hf_hub_download(self, name, file, revision):
        self.revisions.add(revision)
        self.cache.mkdir(exist_ok=True)
        return str(write(self.cache / file, (self.repository / file).read_bytes()))

    def snapshot_download(self, name, revision, local_files_only, allow_patterns):
        if not self.cache.exists():
            raise FileNotFoundError("not cached")
        return str(self.cache)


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


@pytest.fixture
def hub(folder, tmp_path, monkeypatch):
    fake = FakeHub(folder, tmp_path / "cache")
    for name in ("list_repo_files", "hf_hub_download", "snapshot_download"):
        monkeypatch.setattr(huggingface_hub, name, getattr(fake, name))
    return fake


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


def test_a_single_file_is_read_alone(folder):
    assert load(str(folder)).spec.pad_id == 301
    assert load(folder / "tokenizer.json").spec.pad_id is None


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
    with pytest.raises(ValueError, match="`pattern` is for tiktoken rank files only"):
        load(folder, pattern="gpt2")


def test_hub_gives_only_the_needed_files_and_then_works_offline(hub):
    online = load("someone/model", revision="v2")
    assert {path.name for path in hub.cache.iterdir()} == {
        "tokenizer.json",
        "tokenizer_config.json",
    }
    assert hub.revisions == {"v2"}
    hub.online = False
    assert load("someone/model").spec.tokens == online.spec.tokens


def test_a_broken_download_is_not_made_up_for_by_the_cache(hub, folder):
    load("someone/model")
    (folder / "added_tokens.json").symlink_to("absent")
    with pytest.raises(OSError, match="download of 'someone/model' failed"):
        load("someone/model")


def test_the_real_hub_and_then_its_cache(monkeypatch):
    name = real_tokenizers.HUB_NAMES["pythia"]
    try:
        online = load(name)
    except OSError as error:
        raise Unavailable(str(error)) from error
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(OSError, match="(?i)offline"):
        huggingface_hub.list_repo_files(name)
    assert load(name).sources == online.sources == samples.real("pythia").sources


def test_hub_out_of_reach(hub):
    hub.online = False
    with pytest.raises(FileNotFoundError, match="'someone/model' is no file or folder.*offline"):
        load("someone/model")


@pytest.mark.parametrize("source", ["./absent", "/absent/model", "a/b/c", "absent/tokenizer.json"])
def test_a_mistyped_path_is_not_looked_for_on_the_hub(source, hub):
    with pytest.raises(FileNotFoundError, match="There is no file or folder"):
        load(source)
    assert not hub.cache.exists()

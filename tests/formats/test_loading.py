import os
import shutil
from types import SimpleNamespace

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
        self.calls, self.absent = [], set()

    def model_info(self, name, timeout, revision, token):
        assert timeout == huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT
        if not self.online:
            raise ConnectionError("offline")
        paths = (path for path in self.repository.rglob("*") if not path.is_dir())
        names = [*(str(path.relative_to(self.repository)) for path in paths), "original/a.model"]
        return SimpleNamespace(siblings=[SimpleNamespace(rfilename=name) for name in names])

    def hf_hub_download(self, name, file, **options):
        self.calls.append(options)
        if not os.path.lexists(self.repository / file):
            self.absent.add(file)
            raise huggingface_hub.errors.EntryNotFoundError(file)
        (self.cache / file).parent.mkdir(parents=True, exist_ok=True)
        return str(write(self.cache / file, (self.repository / file).read_bytes()))

    def snapshot_download(self, name, revision, cache_dir, local_files_only, allow_patterns):
        if not self.cache.exists():
            raise FileNotFoundError("not cached")
        return str(self.cache)

    def try_to_load_from_cache(self, name, file, revision, cache_dir):
        return file if file in self.absent or (self.cache / file).exists() else None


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
    for name in ("model_info", "hf_hub_download", "snapshot_download", "try_to_load_from_cache"):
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
    with pytest.raises(ValueError, match="`pattern` is for tiktoken rank files, GGUF"):
        load(folder, pattern="gpt2")


def test_hub_gives_only_the_needed_files_and_then_works_offline(hub):
    online = load("someone/model", revision="v2", token="secret", cache_dir="there")
    assert {path.name for path in hub.cache.iterdir()} == {
        "tokenizer.json",
        "tokenizer_config.json",
    }
    assert hub.calls == [{"revision": "v2", "token": "secret", "cache_dir": "there"}] * 2
    hub.online = False
    assert load("someone/model").spec.tokens == online.spec.tokens


def test_a_cache_that_never_had_the_config_is_used_with_a_warning(hub, folder, recwarn):
    (folder / "tokenizer_config.json").unlink()
    load("someone/model")
    hub.online = False
    load("someone/model")
    assert not recwarn
    hub.absent.clear()
    with pytest.warns(UserWarning, match="never fetched .* tokenizer_config.json, special_tokens"):
        load("someone/model")


def test_a_subfolder(hub, folder, tmp_path):
    shutil.move(shutil.copytree(folder, tmp_path / "copy"), folder / "text")
    write(folder / "text" / "tokenizer_config.json", {"pad_token": "<inner>"})
    for source, online in (folder, True), ("someone/model", True), ("someone/model", False):
        hub.online = online
        assert "<inner>" in load(source, subfolder="text").spec.special_ids
    with pytest.raises(FileNotFoundError, match="no subfolder 'other'"):
        load(folder, subfolder="other")


def test_a_gated_repository_gives_the_hubs_reason(hub, monkeypatch):
    def refuse(*_, **__):
        raise OSError("403 Client Error.\n\nCannot access gated repo.\nVisit it to ask for access.")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    with pytest.raises(OSError, match="Visit it to ask for access"):
        load("someone/model")


def test_weights_are_not_downloaded_for_their_header(hub, folder):
    shutil.rmtree(folder)
    folder.mkdir()
    write(folder / "model.gguf", samples.gguf())
    with pytest.raises(ValueError, match="in a GGUF file.*pass its path"):
        load("someone/model")
    assert load(folder).sources["format"] == "GGUF" and not hub.calls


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

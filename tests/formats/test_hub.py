import threading
import time
from types import SimpleNamespace

import huggingface_hub
import pytest
from huggingface_hub import constants

from keras_bpe.formats import hub as our_hub
from keras_bpe.formats.loading import load
from tests.formats import samples
from tests.support import real_tokenizers
from tests.support.downloads import Unavailable
from tests.support.hub import DROP, NAME, Hub

NEEDED = {
    "tokenizer.json": samples.byte_level_json(),
    "tokenizer_config.json": {"pad_token": "<pad>"},
    "generation_config.json": {"eos_token_id": [300, 7]},
    "additional_chat_templates/tool_use.jinja": "{{ tools }}",
}
FILES = NEEDED | {"vocab.json": {}, "merges.txt": "", "model.safetensors": "weights"}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with Hub() as server:
        address = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(our_hub, "_WAITS", (0, 0))
        server.push(FILES)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def go_offline(monkeypatch):
    return lambda: monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)


def assert_is_whole(loaded):
    spec = loaded.spec
    assert (spec.pad_id, spec.preferences.end_ids) == (301, (300, 7))
    assert spec.preferences.named_templates == {"tool_use": "{{ tools }}"}


def test_only_the_needed_files_are_fetched_and_then_work_offline(hub, go_offline, tmp_path):
    options = {"revision": "v2", "token": "secret", "cache_dir": tmp_path / "there"}
    assert_is_whole(load(NAME, **options))
    fetched = {path.split("/", 5)[5] for path, _ in hub.requests if "/resolve/" in path}
    assert fetched == set(NEEDED) and any(path.endswith("/v2") for path, _ in hub.requests)
    assert {token for path, token in hub.requests if NAME in path} == {"Bearer secret"}
    go_offline()
    assert_is_whole(load(NAME, **options))


def test_keras_hubs_spelling_of_a_name(hub):
    assert_is_whole(load(f"hf://{NAME}"))


@pytest.mark.parametrize("status", [429, 503, DROP])
@pytest.mark.parametrize("failing", [0, 1, 2])
def test_a_passing_failure_is_retried(status, failing, hub):
    numbers = iter(range(99))
    hub.before_answer = lambda path: "/models/" in path and next(numbers) == failing and status
    assert_is_whole(load(NAME))


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (503, "cannot serve.*503.*Try again later"),
        (DROP, "cannot serve.*disconnected.*Try again later"),
        (403, "403.*hf auth login"),
        (404, "the spelling"),
    ],
)
def test_a_lasting_failure_gives_its_true_cause(status, message, hub):
    hub.before_answer = lambda path: status
    with pytest.raises(OSError, match=message):
        load(NAME)


@pytest.mark.parametrize("is_cached", [False, True])
def test_a_timeout_is_retried(is_cached, hub, monkeypatch):
    if is_cached:
        hub.push(FILES | {"generation_config.json": {}})
        load(NAME)
        hub.push(FILES)
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 0.3)
    numbers = iter(range(99))
    hub.before_answer = lambda path: next(numbers) == 0 and (time.sleep(0.5) or DROP)
    assert_is_whole(load(NAME))


@pytest.mark.parametrize("status", [429, DROP])
@pytest.mark.parametrize("failing", [0, 1, 2])
def test_a_passing_failure_does_not_give_an_older_commit(status, failing, hub):
    hub.push(FILES | {"generation_config.json": {}})
    load(NAME)
    hub.push(FILES)
    numbers = iter(range(99))
    hub.before_answer = lambda path: "/models/" in path and next(numbers) == failing and status
    assert_is_whole(load(NAME))


@pytest.mark.parametrize("status", [429, DROP])
def test_the_cache_serves_once_the_hub_stays_away(status, hub):
    load(NAME)
    hub.requests.clear()
    hub.before_answer = lambda path: status
    assert_is_whole(load(NAME))
    assert len(hub.requests) == 3


@pytest.fixture
def waits(monkeypatch):
    noted = []
    monkeypatch.setattr(our_hub, "time", SimpleNamespace(sleep=noted.append))
    return noted


@pytest.mark.parametrize(
    ("headers", "wait"),
    [
        ({"Retry-After": "7"}, 8),
        ({"RateLimit": '"api";r=0;t=55'}, 56),
        ({"RateLimit": '"api";r=10;t=55'}, 0),
        ({"Retry-After": "86400"}, 300),
    ],
)
def test_a_retry_waits_as_long_as_the_hub_asks(headers, wait, hub, waits):
    hub.failure_headers, hub.before_answer = headers, lambda path: len(hub.requests) == 1 and 429
    assert_is_whole(load(NAME))
    assert waits == [wait]


def test_without_a_connection_the_cache_serves_at_once(hub, waits):
    load(NAME)
    hub.shutdown()
    hub.server_close()
    assert_is_whole(load(NAME))
    assert waits == []


@pytest.mark.parametrize("moment", range(1, 8))
def test_a_push_during_the_download_mixes_no_commits(moment, hub):
    def push_once(path):
        if len(hub.requests) == moment:
            hub.push(
                FILES
                | {"tokenizer_config.json": {"pad_token": "<new>"}, "generation_config.json": {}}
            )

    hub.before_answer = push_once
    spec = load(NAME).spec
    assert len(hub.commits) == 2
    assert (spec.tokens[spec.pad_id], spec.preferences.end_ids) in (
        ("<pad>", (300, 7)),
        ("<new>", ()),
    )


@pytest.mark.parametrize("lacking", ["tokenizer_config.json", "generation_config.json"])
@pytest.mark.parametrize("one_by_one", [False, True])
def test_offline_a_cache_that_lacks_a_file_is_refused(lacking, one_by_one, hub, go_offline):
    if one_by_one:
        for file in NEEDED.keys() - {lacking}:
            huggingface_hub.hf_hub_download(NAME, file)
    else:
        huggingface_hub.snapshot_download(NAME, ignore_patterns=[lacking])
    go_offline()
    with pytest.raises(OSError, match=f"the cache lacks.*{lacking}.*load the folder"):
        load(NAME)


def test_offline_a_whole_snapshot_will_do(hub, go_offline):
    huggingface_hub.snapshot_download(NAME)
    go_offline()
    assert_is_whole(load(NAME))


def test_offline_without_a_cache(hub, go_offline):
    go_offline()
    with pytest.raises(FileNotFoundError, match="'someone/model' is no file or folder.*offline"):
        load(NAME)


def test_a_broken_download_is_not_made_up_for_by_an_older_commit(hub):
    load(NAME)
    hub.push(FILES | {"chat_template.jinja": "{{ new }}"})
    hub.before_answer = lambda path: path.endswith("chat_template.jinja") and 400
    with pytest.raises(OSError, match="cannot be downloaded.*chat_template.jinja"):
        load(NAME)


def test_a_subfolder(hub, go_offline, tmp_path):
    hub.push({f"text[1]/{path}": content for path, content in FILES.items()})
    with pytest.raises(FileNotFoundError, match="holds no BPE tokenizer.*`subfolder`"):
        load(NAME)
    assert_is_whole(load(NAME, subfolder="text[1]"))
    go_offline()
    assert_is_whole(load(NAME, subfolder="text[1]"))
    (snapshot,) = tmp_path.glob("cache/*/snapshots/*")
    assert_is_whole(load(snapshot, subfolder="text[1]"))
    with pytest.raises(FileNotFoundError, match="no subfolder 'other'"):
        load(snapshot, subfolder="other")


def test_weights_are_not_downloaded_for_their_header(hub):
    hub.push({"model.gguf": "weights"})
    with pytest.raises(ValueError, match="in a GGUF file.*pass its path"):
        load(NAME)
    assert not any("/resolve/" in path for path, _ in hub.requests)


def test_the_real_hub_and_then_its_cache(go_offline):
    name = real_tokenizers.HUB_NAMES["pythia"]
    try:
        online = load(name)
    except OSError as error:
        raise Unavailable(str(error)) from error
    go_offline()
    with pytest.raises(OSError, match="(?i)offline"):
        huggingface_hub.list_repo_files(name)
    assert load(name).sources == online.sources == samples.real("pythia").sources

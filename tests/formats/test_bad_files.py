"""Whatever a file holds, loading gives a tokenizer that works or a ValueError that names it."""

import json
import random

import pytest

from keras_bpe.formats import files
from keras_bpe.formats.loading import load
from keras_bpe.formats.stored import from_config, to_config
from keras_bpe.spec.plain import PlainEncoder
from tests.formats import samples
from tests.formats.mutations import mutate_bytes, mutate_json
from tests.formats.pipelines import pipelines
from tests.formats.samples import added, write

MODEL = samples.byte_level_json()["model"]
SIDE_FILES = {
    "tokenizer_config.json": {
        "added_tokens_decoder": {"301": added("<a>", 301), "300": added("<|endoftext|>", 300)},
        "eos_token": added("<a>", 301),
        "extra_special_tokens": {"image_token": "<i>"},
        "add_prefix_space": False,
        "add_bos_token": True,
        "padding_side": "left",
    },
    "special_tokens_map.json": {"pad_token": "<p>", "additional_special_tokens": ["<a>"]},
    "generation_config.json": {"eos_token_id": [300, 12]},
    "added_tokens.json": {"<b>": 302},
    "config.json": {"model_type": "gpt2", "eos_token_id": [301], "bos_token_id": 300},
}
GOOD_FILES = {
    "tokenizer.json": samples.byte_level_json(),
    "vocab.json": MODEL["vocab"],
    "merges.txt": samples.merges_txt(),
    "tiny.tiktoken": samples.rank_lines(),
    "tekken.json": samples.tekken_json(),
    "tokenizer.model": samples.sentencepiece_model(user_defined_symbols=["<x>"]),
    "model.gguf": samples.gguf(),
    **SIDE_FILES,
}


def load_with(folder, name, content):
    """Loads a folder in which the file `name` holds `content`, and what else it needs is sound."""
    if name in (*SIDE_FILES, "vocab.json", "merges.txt"):
        for other in ("vocab.json", "merges.txt"):
            write(folder / other, GOOD_FILES[other])
    write(folder / name, content)
    return load(folder, pattern="gpt2" if name.endswith(".tiktoken") else None)


@pytest.mark.parametrize("name", GOOD_FILES)
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("\ufeff\r\n", "empty"),
        ("\n<!DOCTYPE html>\n<html>Not found</html>", "HTML page"),
        ("<html><body>502</body></html>", "HTML page"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "git lfs pull"),
        (b"\x89PNG\r\n\x1a\n\0\0", "UTF-8|Expected a tokenizer.json"),
    ],
)
def test_impostors(name, content, cause, tmp_path):
    with pytest.raises(ValueError, match=f"{name}: .*({cause})"):
        load_with(tmp_path, name, content)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("tokenizer.json", json.dumps(GOOD_FILES["tokenizer.json"])[:-9], "cut short"),
        ("tokenizer.json", "[" * 100_000, "nested too deeply"),
        ("tokenizer.json", "[]", "must be an object"),
        ("tokenizer.json", {"error": "Entry not found"}, "Expected a tokenizer.json"),
        ("tokenizer.json", {"model": MODEL | {"merges": {}}}, '"merges" must be a list'),
        ("tokenizer.json", {"model": MODEL, "added_tokens": [added("\ud800", 0)]}, "surrogate"),
        ("vocab.json", MODEL["vocab"] | {"twin": 0}, "same id, 0"),
        ("merges.txt", samples.merges_txt() + "no such\n", "needs the token 'no'"),
        ("merges.txt", "#version: 0.2\n\na b c\n", "Line 3 must be two tokens"),
        ("merges.txt", samples.merges_txt()[:60].rpartition("\n")[0], "cut short"),
        ("tiny.tiktoken", samples.rank_lines() + "YWI=", "Line 268"),
        ("tiny.tiktoken", samples.rank_lines() + "YWI 267", "not base64"),
        ("tiny.tiktoken", samples.rank_lines() + "dGg= 267", "two ids, 256 and 267"),
        ("tiny.tiktoken", samples.rank_lines() + "YWI= 5", "same id, 5"),
        ("tiny.tiktoken", "AA== 0\n", "0x01 has none"),
        ("tekken.json", samples.tekken_json() | {"vocab": []}, "cannot give"),
        ("tokenizer.model", GOOD_FILES["tokenizer.model"][:500], "cut short"),
        ("tokenizer_config.json", {"eos_token": 2}, '"eos_token" must be a string or an object'),
        ("added_tokens.json", {"<a>": -1}, "id of '<a>'"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_damage(name, content, cause, tmp_path):
    with pytest.raises(ValueError, match=f"{name}.*: .*{cause}"):
        load_with(tmp_path, name, content)


def test_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 2**20)
    with pytest.raises(ValueError, match="at most 1 MiB"):
        load(write(tmp_path / "weights", bytes(2**20 + 1)))


@pytest.mark.parametrize("name", GOOD_FILES)
def test_mutations(name, tmp_path, everything):
    generator = random.Random(name)
    originals = list(pipelines().values()) if name == "tokenizer.json" else [GOOD_FILES[name]]
    rounds = (20 if everything else 1) * (400 if name == "tokenizer.json" else 80)
    outcomes = set()
    for _ in range(rounds):
        content = generator.choice(originals)
        if isinstance(content, dict) and generator.random() < 0.8:
            content = mutate_json(content, generator)
        else:
            content = mutate_bytes(write(tmp_path / name, content).read_bytes(), generator)
        try:
            spec = load_with(tmp_path, name, content).spec
        except ValueError as error:
            assert name in str(error)
            outcomes.add("refused")
        else:
            ids = PlainEncoder(from_config(to_config(spec))).encode(samples.SENTENCES[3])
            assert all(spec.tokens[id] for id in ids)
            outcomes.add("loaded")
    assert outcomes == {"refused", "loaded"}

"""tokenizer.json as tokenizers 1.0 writes it. That version runs in an environment of its own."""

import json
import subprocess

import pytest

from keras_bpe import Tokenizer
from tests.formats import samples
from tests.formats.pipelines import ADDED_TEXTS, pipelines
from tests.formats.samples import write
from tests.support import real_tokenizers
from tests.support.environments import python_with

TEXTS = [*samples.SENTENCES, " ".join(ADDED_TEXTS), " a--b $1<s>x</s> <mask>", ""]
RESAVE = """
import json, sys, tokenizers
source, target, texts = sys.argv[1], sys.argv[2], json.load(sys.stdin)
try:
    tokenizers.Tokenizer.from_file(source).save(target)
except Exception:
    sys.exit(print("null"))
saved = tokenizers.Tokenizer.from_file(target).compile()
print(json.dumps([list(map(int, saved.encode(text).ids)) for text in texts]))
"""


def resaved(source, target, texts):
    """Writes version 2.0, and returns its ids, or `None` if that version cannot hold the file."""
    command = [python_with(("tokenizers==1.0.1",)), "-c", RESAVE, source, target]
    result = subprocess.run(command, input=json.dumps(texts), capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.integration
@pytest.mark.parametrize("name", real_tokenizers.NAMES)
def test_a_real_file(name, tmp_path):
    path, texts = tmp_path / "tokenizer.json", samples.hard_texts()
    expected = resaved(real_tokenizers.folder(name) / "tokenizer.json", path, texts)
    assert json.loads(path.read_bytes())["version"] == "2.0"
    ours, reference = Tokenizer.from_pretrained(path), real_tokenizers.shared_reference(name)
    assert ours.encode_batch(texts).to_list() == expected
    assert ours.decode_batch(expected) == reference.decode_batch(expected, False)
    assert ours.encode("a", text_pair="b") == reference.encode("a", "b").ids


@pytest.mark.integration
def test_every_setting_gives_its_ids_or_is_refused_by_name(tmp_path):
    same = 0
    for name, content in pipelines().items():
        path = tmp_path / "new.json"
        if expected := resaved(write(tmp_path / "old.json", content), path, TEXTS):
            try:
                ours = Tokenizer.from_pretrained(path)
            except ValueError as error:
                assert "any_unicode" in str(error), name
                continue
            assert ours.encode_batch(TEXTS).to_list() == expected, name
            same += 1
    assert same > len(pipelines()) / 2


def version_2(**parts):
    model = {"type": "BPE", "byte_level": False, "merges": [["▁", "a"]]}
    vocabulary = {"<s>": 0, "▁": 1, "a": 2, "▁a": 3, "<p>": 4}
    mark = {"replacement": "▁", "prepend": "first", "whitespace_match": "only_space"}
    regex = {"Regex": {"pattern": "a$", "syntax": "fancy_regex"}}
    single = [{"ids": [0]}, {"seq": "A"}]
    return {
        "version": "2.0",
        "added_tokens": [
            samples.added("<s>", 0, control=False),
            samples.added("<p>", 4, control=True),
        ],
        "piece_normalizer": {"type": "Metaspace", **mark},
        "pre_tokenizer": {"type": "Split", "pattern": regex},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": single,
            "pair": [*single, {"seq": "B", "type_id": 1}],
        },
        "role_to_token": {"pad_token": "<p>"},
        "model": model | {"vocab": vocabulary},
    } | parts


def test_its_own_parts(tmp_path):
    ours = Tokenizer.from_pretrained(write(tmp_path / "tokenizer.json", version_2()))
    assert (ours.encode("a a"), ours.pad_token_id) == ([0, 3, 1, 2], 4)  # As tokenizers 1.0.1.
    with pytest.raises(ValueError, match="'<p>', a marker"):
        ours.encode("<p>")


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ({"version": "3.0"}, "\"version\" '3.0'"),
        (
            {"version": "1.0", "post_processor": None, "pre_tokenizer": None},
            "key 'piece_normalizer'",
        ),
        ({"word_normalizer": {}}, "file has the key 'word_normalizer'"),
        ({"model": version_2()["model"] | {"greedy": True}}, "model has the key 'greedy'"),
        ({"normalizer": {"type": "NFC", "version": 9}}, "NFC has the key 'version'"),
        ({"added_tokens": [samples.added("<s>", 0, glued=True)]}, "token has the key 'glued'"),
        ({"piece_normalizer": {"type": "Suffix"}}, "piece normalizer 'Suffix'"),
    ],
)
def test_what_is_not_known_is_refused_by_name(parts, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        Tokenizer.from_pretrained(write(tmp_path / "tokenizer.json", version_2(**parts)))

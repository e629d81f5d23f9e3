import base64
import json
import random
import zlib
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest

from keras_bpe.formats import stored
from keras_bpe.formats.loading import load
from keras_bpe.formats.stored import from_config, to_config
from keras_bpe.spec.description import Preferences
from keras_bpe.spec.plain import PlainEncoder
from tests.formats import samples
from tests.formats.mutations import mutate_bytes, mutate_json
from tests.formats.pipelines import pipelines
from tests.formats.samples import write

DATA = Path(__file__).parents[1] / "data"
# Saved in format 1, with the ids that sentencepiece gave. Every later version has to read it.
SAMPLE = json.loads((DATA / "stored_format_1.json").read_bytes())
CONFIG = SAMPLE["config"]


def assert_survives(spec):
    again = from_config(json.loads(json.dumps(to_config(spec))))
    for ours, theirs in ((again, spec), (again.model, spec.model)):
        for name in {field.name for field in fields(ours)} - {"model", "merges"}:
            assert getattr(ours, name) == getattr(theirs, name), name
    assert np.array_equal(again.model.merges, spec.model.merges)


def unpacked(part):
    return zlib.decompress(base64.b64decode(CONFIG[part]))


def with_part(part, data):
    return CONFIG | {part: base64.b64encode(zlib.compress(data)).decode()}


@pytest.mark.integration
def test_real_tokenizers_survive():
    assert_survives(samples.real("gemma3").spec)
    assert_survives(samples.real("whisper").spec)
    assert_survives(samples.real_sentencepiece("mistral_instruct_tokenizer_241114.model.v7m1").spec)


def test_every_setting_survives(tmp_path):
    for content in pipelines().values():
        assert_survives(load(write(tmp_path / "tokenizer.json", content)).spec)


def test_format_1_still_opens():
    encoder = PlainEncoder(from_config(CONFIG))
    assert encoder.encode(SAMPLE["text"]) == SAMPLE["ids"]
    assert encoder.decode(SAMPLE["ids"]).decode() == SAMPLE["decoded"]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (CONFIG | {"version": 6}, "format 6.*Upgrade keras_bpe"),
        (None, "damaged.*no known version"),
        ({"version": 1}, "damaged.*Expected base64"),
        (CONFIG | {"merges": CONFIG["merges"][:40]}, "damaged.*cut short"),
        (with_part("merges", bytes(16)), "damaged"),
        (with_part("merges", np.array([9, 9, 10**6, 0], "<i4").tobytes()), "damaged"),
    ],
)
def test_clear_errors(config, message):
    with pytest.raises(ValueError, match=message):
        from_config(config)


def test_decompression_is_bounded(monkeypatch):
    monkeypatch.setattr(stored, "MAX_FILE_BYTES", 2**20)
    with pytest.raises(ValueError, match="unpacks to over 1 MiB"):
        from_config(with_part("merges", bytes(2**21)))


def test_mutations(everything):
    generator = random.Random(0)
    description = json.loads(unpacked("description"))
    outcomes = set()
    for _ in range(5000 if everything else 200):
        for config in (
            mutate_json(CONFIG, generator),
            with_part("description", json.dumps(mutate_json(description, generator)).encode()),
            with_part("merges", mutate_bytes(unpacked("merges"), generator)),
        ):
            try:
                spec = from_config(config)
            except ValueError as error:
                assert "damaged" in str(error) or "Upgrade" in str(error)
                outcomes.add("refused")
            else:
                assert all(spec.tokens[id] for id in PlainEncoder(spec).encode(SAMPLE["text"]))
                outcomes.add("loaded")
    assert outcomes == {"refused", "loaded"}


def test_a_small_config_cannot_unpack_to_millions_of_objects():
    bomb = base64.b64encode(zlib.compress(b'{"tokens":[' + b"[]," * 2**22 + b"[]]}")).decode()
    with pytest.raises(ValueError, match="far more parts than a tokenizer can"):
        from_config({"version": 2, "description": bomb, "merges": bomb})


def test_format_3_opens():
    sample = json.loads((DATA / "stored_format_3.json").read_bytes())  # The ids are tokenizers'.
    spec = from_config(sample["config"])
    assert PlainEncoder(spec).encode(sample["text"]) == sample["ids"]
    assert PlainEncoder(spec).decode(sample["ids"]).decode() == sample["decoded"]
    assert spec.preferences == Preferences(True, "left", end_ids=(5,))


def test_format_4_opens():
    spec = from_config(json.loads((DATA / "stored_format_4.json").read_bytes()))
    assert PlainEncoder(spec).encode("ab<a>") == [2, 3]
    assert spec.preferences == Preferences(
        True, "left", "left", (3,), {"image_token": 3}, (3,), {"tool_use": "{{ tools }}"}, 77
    )


def test_format_5_opens():
    sample = json.loads((DATA / "stored_format_5.json").read_bytes())  # With sentencepiece's ids.
    assert PlainEncoder(from_config(sample["config"])).encode(sample["text"]) == sample["ids"]


def places_of_integers(value):
    items = value.items() if isinstance(value, dict) else enumerate(value)
    for key, item in items:
        if type(item) is int:
            yield value, key
        elif isinstance(item, dict | list):
            yield from places_of_integers(item)


@pytest.mark.parametrize("number", [2**63, 2**31, -2])
def test_no_integer_of_a_config_can_be_out_of_range(number):
    description = json.loads(unpacked("description"))
    preferences = {"end_ids": [1], "other_roles": {"mask_token": 1}, "marker_ids": [1]}
    places = list(places_of_integers([description, preferences]))
    assert len(places) > 10
    for holder, key in places:
        holder[key], before = number, holder[key]
        config = with_part("description", json.dumps(description).encode())
        with pytest.raises(ValueError, match="damaged"):
            from_config(config | {"preferences": json.dumps(preferences)})
        holder[key] = before

"""With no options, rows equal `AutoTokenizer`'s: for made-up folders, and for real ones."""

import json
import random
import re
import warnings
from collections import Counter

import pytest
import tensorflow as tf

from keras_bpe import BytePairTokenizer, Tokenizer, export, prune
from keras_bpe.formats.model_types import CLASS_OF_TYPE, GENERIC, OVERRULING_TYPES
from tests.formats import samples
from tests.formats.made_up_folders import TEXTS, add_ids, make_up
from tests.formats.named_tokens import named_tokens, named_tokens_within
from tests.support import engines, real_tokenizers
from tests.support.other_references import auto_tokenizer
from tests.support.processes import run_python
from tests.support.variants import mostly_in_integration, mostly_slow

SHORT = 9
SERVE = """
    import json, sys
    sys.modules["keras_bpe"] = None
    import tensorflow as tf, tensorflow_text
    saved = tf.saved_model.load(sys.argv[1])
    texts, seconds = map(tf.constant, json.loads(sys.argv[2]))
    rows = saved.serving_default(texts), saved.tokenize_pair(texts, seconds)
    print([each["token_ids"].numpy().tolist() for each in rows])
"""


def assert_same_rows(ours, theirs, texts):
    assert ours.encode_batch(texts).to_list() == theirs(texts).input_ids
    firsts, seconds = texts[:1] * len(texts), [text or "the" for text in texts]
    pairs = ours.encode_batch(firsts, seconds)
    expected = theirs(firsts, seconds, return_token_type_ids=True)
    assert (pairs.to_list(), pairs.to_list("segment_ids")) == (
        expected.input_ids,
        expected.token_type_ids,
    )
    short = ours.replace(sequence_length=SHORT).encode_batch(texts).to_list()
    assert short == theirs(texts, truncation=True, max_length=SHORT).input_ids
    if theirs.pad_token is not None:
        padded, expected = ours.encode_batch(texts).padded(), theirs(texts, padding=True)
        assert padded["token_ids"].tolist() == expected.input_ids
    for role in theirs.special_tokens_map:
        name = {"bos_token": "start_token", "eos_token": "end_token", "unk_token": "unknown_token"}
        assert getattr(ours, f"{name.get(role, role)}_id") == getattr(theirs, f"{role}_id"), role


def outcome(folder, seed):
    texts = make_up(folder, random.Random(seed))
    try:
        theirs = auto_tokenizer(folder)
    except Exception:
        return "no reference"
    try:
        with warnings.catch_warnings(action="ignore"):
            ours = Tokenizer.from_pretrained(folder)
    except ValueError as error:
        assert "'Own' may give other ids" in str(error) or (
            (folder / "vocab.json").exists() and "`pattern`" in str(error)
        )
        return "refused"
    assert_same_rows(ours, theirs, texts)
    ours.save_pretrained(folder / "saved")
    assert_same_rows(ours, auto_tokenizer(folder / "saved"), texts)
    assert_same_rows(Tokenizer.from_pretrained(folder / "saved"), theirs, texts)
    return "same"


def outcome_of_saving(folder, seed):
    """Loads a folder, changes its tokenizer, and saves that into it."""
    chance = random.Random(seed)
    make_up(folder, chance)
    try:
        add_ids(folder, before := auto_tokenizer(folder), chance)
        with warnings.catch_warnings(action="ignore"):
            ours = Tokenizer.from_pretrained(folder)
    except Exception:
        return "not loaded"
    named = named_tokens(folder, before)
    if is_pruned := chance.random() < 0.7:
        ours = prune(ours, ["The ferry leaves."])
    if chance.random() < 0.5:
        ours = ours.with_special_tokens(["<new>"], add_end_token=ours.end_token_id is not None)
    if chance.random() < 0.3 and not ours.add_prefix_space:
        ours = ours.with_tokens(["harbours"])
    elif chance.random() < 0.2 and not (folder / "tokenizer.model").exists():
        ours = ours.replace(add_prefix_space=not ours.add_prefix_space)
    files = {path: path.read_bytes() for path in folder.iterdir()}
    try:
        ours.save_pretrained(folder)
    except ValueError as error:
        assert re.search("always takes Qwen2Tokenizer|cannot be written", str(error))
        assert {path: path.read_bytes() for path in folder.iterdir()} == files
        return "refused"
    theirs, texts = auto_tokenizer(folder), [*TEXTS, " the<new> harbours  12 34"]
    assert_same_rows(ours, theirs, texts)
    assert_same_rows(Tokenizer.from_pretrained(folder), theirs, texts)
    assert len(theirs) == ours.vocabulary_size()
    assert named_tokens(folder, theirs) == named_tokens_within(named, theirs)
    assert not is_pruned or not [*folder.glob("vocab.json"), *folder.glob("*.model")]
    return "same"


def outcomes_of(outcome, count, tmp_path):
    outcomes = Counter()
    for seed in range(count):
        (folder := tmp_path / str(seed)).mkdir()
        try:
            outcomes[outcome(folder, seed)] += 1
        except Exception as error:
            error.add_note(f"The folder is {folder}.")
            raise
    return outcomes


def test_made_up_folders_give_transformers_rows_or_are_refused(tmp_path, everything):
    outcomes = outcomes_of(outcome, count := 3000 if everything else 150, tmp_path)
    assert outcomes["same"] > count * 0.7 and outcomes["refused"]


def test_made_up_folders_stay_true_when_a_changed_tokenizer_is_saved_there(tmp_path, everything):
    outcomes = outcomes_of(outcome_of_saving, count := 1500 if everything else 60, tmp_path)
    assert outcomes["same"] > count * 0.7


def test_the_table_of_model_types_is_that_of_transformers():
    from transformers.models.auto import tokenization_auto as auto

    def short(name):
        found = auto.tokenizer_class_from_name(name).__name__
        return GENERIC if found == "TokenizersBackend" else found.removesuffix("Tokenizer")

    assert {
        type: short(auto.TOKENIZER_MAPPING_NAMES[type]) for type in CLASS_OF_TYPE
    } == CLASS_OF_TYPE
    overruling = auto.MODELS_WITH_INCORRECT_HUB_TOKENIZER_CLASS
    assert {type for type in overruling if CLASS_OF_TYPE[type] != GENERIC} == set(OVERRULING_TYPES)


@pytest.mark.parametrize(
    "name", mostly_in_integration(real_tokenizers.NAMES, quick=["roberta", "pythia"])
)
def test_a_real_folder_gives_transformers_rows(name):
    folder = real_tokenizers.folder(name)
    assert_same_rows(Tokenizer.from_pretrained(folder), auto_tokenizer(folder), real_texts(name))


@pytest.mark.integration
@pytest.mark.parametrize("name", mostly_slow(real_tokenizers.NAMES, quick=["roberta", "llama2"]))
def test_so_do_the_graph_engine_the_op_and_an_export(name, tmp_path):
    folder, texts = real_tokenizers.folder(name), real_texts(name)
    layer, theirs = BytePairTokenizer.from_pretrained(folder), auto_tokenizer(folder)
    theirs.pad_token = theirs.pad_token or theirs.eos_token
    seconds = [text or "the" for text in texts[::-1]]
    expected = [theirs(texts, *pair, padding=True).input_ids for pair in ([], [seconds])]
    for engine in engines.NAMES:
        traced = tf.function(layer.replace(engine=engine, padding="longest"))
        with engines.only(engine):
            rows = (
                traced(tf.constant(texts)),
                traced(tf.constant(texts), text_pair=tf.constant(seconds)),
            )
        assert [each.numpy().tolist() for each in rows] == expected
    export(layer, tmp_path / "served")
    assert run_python(SERVE, tmp_path / "served", json.dumps([texts, seconds])) == expected


def real_texts(name):
    """The hard texts, but for chat markers, and for the steps that these classes replace."""
    spec = real_tokenizers.loaded(name).spec
    texts = [t for t in samples.hard_texts() if not any(map(t.__contains__, spec.marker_ids))]
    if name in ("llama2", "mistral"):
        return [text for text in texts if not re.search("^[ ▁]|</?s>|<unk>", text)]
    if name == "smollm2":
        return [text for text in texts if not (any(map(str.isnumeric, text)) and " " in text)]
    return texts


def test_no_class_gives_a_sentencepiece_model_other_ids_unnoticed(tmp_path):
    from transformers.models.auto import tokenization_auto as auto

    model = samples.sentencepiece_model(byte_fallback=True, remove_extra_whitespaces=False)
    seen = Counter()
    for type, name in auto.TOKENIZER_MAPPING_NAMES.items():
        if type in CLASS_OF_TYPE or name in (None, "RagTokenizer"):
            continue
        files = auto.tokenizer_class_from_name(name).vocab_files_names.values()
        for file in (file for file in files if file.endswith(".model")):
            for config in {"model_type": type}, {"model_type": type, "tokenizer_class": name}:
                (folder := tmp_path / f"{type}-{len(config)}").mkdir()
                (folder / file).write_bytes(model)
                samples.write(folder / "config.json", config)
                try:
                    ids = Tokenizer.from_pretrained(folder).encode("The ferry")
                except ValueError as error:
                    assert "may give other ids" in str(error)
                    seen["refused"] += 1
                else:
                    assert ids == auto_tokenizer(folder)("The ferry").input_ids, type
                    seen["same"] += 1
    assert seen["refused"] and seen["same"]


def test_a_pair_is_not_taken_for_another_tokenizer_json(tmp_path):
    content = samples.byte_level_json()
    samples.write(tmp_path / "tokenizer.json", content)
    samples.write(tmp_path / "vocab.json", content["model"]["vocab"])
    merges = [" ".join(pair) for pair in content["model"]["merges"]]
    samples.write(tmp_path / "merges.txt", "\n".join(merges))
    assert Tokenizer.from_pretrained(tmp_path / "merges.txt").vocabulary_size() == 301
    samples.write(tmp_path / "merges.txt", "\n".join(merges[:-1]))
    with pytest.raises(ValueError, match="differ from the tokenizer.json beside them"):
        Tokenizer.from_pretrained(tmp_path / "merges.txt")


def test_a_named_file_beside_a_config_that_is_not_its_own(tmp_path):
    path = samples.write(tmp_path / "tokenizer.json", samples.byte_level_json())
    samples.write(tmp_path / "config.json", "// An app's settings.")
    with pytest.raises(ValueError, match="config.json.*alone, copy it to an empty folder"):
        Tokenizer.from_pretrained(path)

from unittest.mock import patch

import keras
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_bpe import BytePairTokenizer, DocumentCodec, Shards, pack, write_shards
from keras_bpe.core.packing import Packing
from keras_bpe.documents import batches
from tests.support import engines, pairs, real_tokenizers
from tests.support.packing import DOCUMENTS, END, START, as_lists, expected_rows, small


def dataset(documents):
    return tf.data.Dataset.from_tensor_slices(tf.constant(documents, tf.string))


@pytest.mark.parametrize("holder", [list, pytest.param(dataset, marks=pytest.mark.slow)])
@settings(max_examples=30)
@given(
    st.lists(st.sampled_from(DOCUMENTS), min_size=1, max_size=4),
    st.sampled_from([1, 70]),
    st.integers(1, 40),
    st.tuples(st.booleans(), st.booleans(), st.booleans()),
)
def test_rows_follow_the_definition(holder, documents, times, length, flags):
    start, end, drop = flags
    options = {"add_start_token": start, "add_end_token": end, "drop_remainder": drop}
    rows = pack(holder(documents * times), small()[0], length, **options)
    expected = expected_rows(documents * times, length, [START] * start, [END] * end, drop)
    with patch.object(batches, "BATCH_SIZE", 200):
        assert as_lists(rows) == expected


def test_a_dataset_is_packed_on_either_engine(engine):
    rows = pack(dataset(DOCUMENTS), small()[0].core.replace(engine=engine), 8)
    assert as_lists(rows) == expected_rows(DOCUMENTS, 8)


def test_a_packed_dataset_resumes_from_a_checkpoint(tmp_path):
    engines.require_kernel()
    rows = pack(dataset(DOCUMENTS), small()[0].core.replace(engine="auto"), 8)
    assert rows.element_spec == pack(DOCUMENTS, small()[0], 8).element_spec
    first, second = iter(rows), iter(rows)
    next(first)
    tf.train.Checkpoint(rows=second).restore(tf.train.Checkpoint(rows=first).save(tmp_path / "at"))
    assert [labels.numpy().tolist() for _, labels, _ in second] == [
        labels for _, labels, _ in expected_rows(DOCUMENTS, 8)[1:]
    ]


@pytest.mark.parametrize(("length", "drop"), [(19, False), (19, True), (16, True)])
def test_the_last_row(length, drop):
    rows = pack(dataset(DOCUMENTS), small()[0], length, drop_remainder=drop)  # 57 tokens.
    assert as_lists(rows) == expected_rows(DOCUMENTS, length, drop_remainder=drop)


def test_a_document_starts_as_the_tokenizer_starts_a_text():
    llama, reference = (
        real_tokenizers.core("llama2").replace(add_special_tokens=True),
        real_tokenizers.reference("llama2"),
    )
    ((x, _, _),) = as_lists(pack(["Hi", "Hi"], llama, 6))
    assert x["token_ids"] == [*reference.encode("Hi").ids, 2] * 2 and x["token_ids"][0] == 1
    assert Packing.of(llama, 6, add_start_token=False).start_token_id is None
    assert Packing.of(small()[0].core.replace(add_start_token=True), 6).start_token_id == START


def test_other_ids_and_a_batched_dataset_of_records():
    records = tf.data.Dataset.from_tensor_slices({"text": DOCUMENTS * 30}).batch(4)
    rows = pack(records, small()[0], 7, add_start_token=True, start_token_id=1, end_token_id=2)
    assert as_lists(rows) == expected_rows(DOCUMENTS * 30, 7, [1], [2])


def test_the_saved_codec_applies_and_the_layers_row_options_do_not(tmp_path):
    codec = DocumentCodec("framed")
    (tmp_path / "stream").write_bytes(codec.encode(DOCUMENTS))
    options = {"sequence_length": 2, "add_end_token": True, "dtype": "int64"}
    config = small()[0].with_special_tokens(document_codec=codec, **options).get_config()
    rows = pack(tmp_path / "stream", BytePairTokenizer.from_config(config), 5)
    assert as_lists(rows) == as_lists(rows) == expected_rows(DOCUMENTS, 5)
    del config["document_codec"]
    assert BytePairTokenizer.from_config(config).document_codec is None


@pytest.mark.slow
def test_text_cannot_spell_an_end_token_that_is_not_special():
    tokenizer, _ = pairs.made_up(added_tokens=[pairs.added("<e>")])
    ((x, _, _),) = as_lists(pack(["<e>"], tokenizer, 4, end_token_id=256))
    assert x["token_ids"] == [*b"<e>", 256]


def test_fit_takes_the_rows():
    tokenizer = small()[0]
    rows = pack(dataset(DOCUMENTS), tokenizer, 8)
    x = {
        name: keras.Input([8], dtype=s.dtype, name=name) for name, s in rows.element_spec[0].items()
    }
    size = tokenizer.vocabulary_size()
    model = keras.Model(x, keras.layers.Embedding(size, size)(x["token_ids"]))
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    first, second = model.fit(rows.batch(2).cache(), epochs=2, verbose=0).history["loss"]
    assert second < first


@pytest.mark.parametrize(
    ("source", "length", "options", "message"),
    [
        (["a"], 0, {}, "sequence_length is an integer"),
        (["a"], 4, {"end_token_id": 261}, "from 0 to 260"),
        (["a"], 4, {"start_token_id": 1, "add_start_token": False}, "add_start_token is off"),
        ([], 4, {}, "no documents"),
        ("no/such/file", 4, {}, "No file or folder"),
        (tf.data.Dataset.range(1), 4, {}, "dataset of strings"),
    ],
)
def test_bad_arguments_fail_at_once(source, length, options, message):
    with pytest.raises((ValueError, TypeError, OSError), match=message):
        pack(source, small()[0], length, **options)


def test_autograph_has_nothing_to_warn_of(monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_STRICT_CONVERSION", "1")  # Its warning is then an error.
    assert list(pack(["Hi"], small()[0], 4))


@pytest.mark.parametrize("holder", [list, dataset])
def test_a_document_gives_only_the_control_tokens_that_are_allowed(holder, tmp_path):
    tokenizer, text = real_tokenizers.core("smollm2"), "<repo_name>x<file_sep>"
    reference = real_tokenizers.reference("smollm2")
    for allowed, ids in {
        "none": pairs.reference_ids(reference, [text], "none")[0],
        "all": pairs.reference_ids(reference, [text])[0],
        ("<file_sep>",): [*pairs.reference_ids(reference, [text[:12]], "none")[0], 5],
    }.items():
        options = {"add_end_token": False} | (
            {} if allowed == "none" else {"allowed_special": allowed}
        )
        ((x, _, _),) = as_lists(pack(holder([text]), tokenizer, len(ids), **options))
        write_shards(
            holder([text]), tokenizer, len(ids), out := tmp_path / str(len(ids)), **options
        )
        assert x["token_ids"] == as_lists(Shards(out))[0][0]["token_ids"] == ids


def test_shards_of_a_corpus_in_memory_are_never_taken_for_those_of_another(tmp_path):
    assert write_shards(["the hat"], small()[0], 4, tmp_path)["documents"] == 1
    with pytest.raises(FileExistsError, match="belongs to another job"):
        write_shards(["the cat"], small()[0], 4, tmp_path)

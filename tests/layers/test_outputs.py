"""Windows, words and named outputs, in the core and in the layer, against tokenizers."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_bpe import BytePairTokenizer, ChatEncoder, Tokenizer, export
from tests.support import pairs, real_tokenizers
from tests.support.variants import mostly_in_integration

NAMES = mostly_in_integration(["roberta", "modernbert", "llama3"], ["roberta"])
FIELDS = ["token_ids", "segment_ids", "sequence_ids", "starts", "ends"]
WORDS = ["Who", " is", " naïve", "東京", "?", " 12345", " 🙂", "\n", "unbelievably", ""]
QUESTIONS = ["Who is naïve?", "", "Où?"]
CONTEXTS = ["東京 is unbelievably large 🙂, and naïve visitors get lost. " * 2, "Short.", "é" * 30]


def expected_rows(
    reference, texts, text_pair, length, stride, truncation, side, words, template=True
):
    """A dict for each row, or `None` if the reference fails."""
    rows = []
    try:
        reference.enable_truncation(length, stride=stride or 0, strategy=truncation, direction=side)
        for index, text in enumerate(texts):
            first = reference.encode(text, text_pair and text_pair[index], words, template)
            rows += [
                (index, row) for row in [first, *(first.overflowing if stride is not None else ())]
            ]
    except BaseException:  # It panics on a stride that is too long.
        return None
    finally:
        reference.no_truncation()

    def filled(values):
        return [-1 if value is None else value for value in values]

    return [
        {
            "text_index": index,
            "token_ids": row.ids,
            "segment_ids": row.type_ids,
            "sequence_ids": filled(row.sequence_ids),
            "starts": [start for start, _ in row.offsets],
            "ends": [end for _, end in row.offsets],
            "word_ids": filled(row.word_ids),
        }
        for index, row in rows
    ]


def assert_equal(padded, text_index, expected, fields):
    assert np.array(text_index).tolist() == [row["text_index"] for row in expected]
    for name in fields:
        rows = zip(np.array(padded[name]), np.array(padded["padding_mask"]), strict=True)
        assert [row[mask].tolist() for row, mask in rows] == [row[name] for row in expected], name


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=150)
@given(st.data())
def test_the_core(name, data):
    words, is_pair, template = (data.draw(st.booleans()) for _ in range(3))
    one = st.lists(st.sampled_from(WORDS), min_size=1, max_size=9)
    batch = st.lists(one if words else one.map("".join), min_size=2, max_size=2)
    texts, text_pair = data.draw(batch), data.draw(batch) if is_pair else None
    length, stride = data.draw(st.integers(10, 24)), data.draw(st.sampled_from([None, 0, 1, 2]))
    truncation = data.draw(st.sampled_from(["longest_first", "only_first", "only_second"]))
    side = data.draw(st.sampled_from(["left", "right"]))
    reference = real_tokenizers.shared_reference(name)
    expected = expected_rows(
        reference, texts, text_pair, length, stride, truncation, side, words, template
    )
    tokenizer = real_tokenizers.core(name).replace(
        sequence_length=length,
        truncation=truncation,
        truncation_side=side,
        add_special_tokens=template,
    )
    if expected is None:
        with pytest.raises(ValueError, match=r"Row \d (does not fit|is too long)"):
            tokenizer.encode_batch(texts, text_pair, "characters", stride, words)
        return
    rows = tokenizer.encode_batch(texts, text_pair, "characters", stride, words)
    fields = [field for field in [*FIELDS, "word_ids"] if getattr(rows, field) is not None]
    assert len(fields) == 3 + 2 * is_pair + words
    assert_equal(rows.padded(), rows.text_index, expected, fields)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("is_pair", "words", "stride", "truncation", "side"),
    [
        (True, False, 3, "only_second", "right"),
        (True, True, 1, "longest_first", "left"),
        (False, True, None, "longest_first", "right"),
    ],
)
def test_the_layer_eagerly_and_traced(name, engine, is_pair, words, stride, truncation, side):
    texts, text_pair = (
        (CONTEXTS, None) if not is_pair else (QUESTIONS if not words else CONTEXTS[::-1], CONTEXTS)
    )
    if words:
        texts, text_pair = (
            side and [text.split(" ") for text in side] for side in (texts, text_pair)
        )
    fields = [*FIELDS, "word_ids"] if words else FIELDS
    layer = BytePairTokenizer(
        real_tokenizers.core(name),
        sequence_length=20,
        add_special_tokens=True,
        truncation=truncation,
        truncation_side=side,
        stride=stride,
        is_split_into_words=words,
        spans="characters",
        outputs=[*fields, "padding_mask", "text_index"],
        engine=engine,
    )
    reference = real_tokenizers.shared_reference(name)
    expected = expected_rows(reference, texts, text_pair, 20, stride, truncation, side, words)
    tensors = [side and tf.ragged.constant(side) for side in (texts, text_pair)]
    traced = tf.function(lambda first, second: layer(first, text_pair=second))
    for outputs in layer(texts, text_pair=text_pair), traced(*tensors):
        assert_equal(outputs, outputs["text_index"], expected, fields)


def small(**options):
    return pairs.made_up([("a", "b")])[0].with_special_tokens(**options)


def test_a_row_that_cannot_fit_is_named(engine):
    layer = small(sequence_length=3, truncation="only_second", engine=engine)
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match="Row 1 does not fit"):
        layer(["x", "xyz"], text_pair=["xyz", "x"])


def test_ragged_outputs_and_one_list_of_words(engine):
    layer = small(is_split_into_words=True, outputs=["token_ids", "word_ids"], engine=engine)
    assert layer(["ab", "", "xy"])["word_ids"].numpy().tolist() == [0, 2, 2]
    assert layer([["ab", ""], ["x", "y"]])["token_ids"].to_list() == [[256], list(b"xy")]


@pytest.mark.integration
def test_a_model_of_named_outputs_and_detokenize_saves_and_exports(tmp_path):
    layer = small(
        sequence_length=4,
        stride=1,
        truncation="only_second",
        outputs=["token_ids", "padding_mask", "segment_ids", "text_index"],
    )
    question, context = keras.Input((), dtype="string"), keras.Input((), dtype="string")
    rows = layer(question, text_pair=context)
    assert (rows["segment_ids"].shape, rows["text_index"].shape) == ((None, 4), (None,))
    text = layer.detokenize(rows["token_ids"], padding_mask=rows["padding_mask"])
    keras.Model([question, context], rows | {"text": text}).save(tmp_path / "model.keras")
    model = keras.saving.load_model(tmp_path / "model.keras")
    inputs = tf.constant(["q", "r"]), tf.constant(["12345", "6"])
    assert model(inputs)["text"].numpy().tolist() == [b"q123", b"q345", b"r6"]

    export(layer, tmp_path / "export")
    saved = tf.saved_model.load(tmp_path / "export")
    served = saved.signatures["tokenize_pair"](text=inputs[0], text_pair=inputs[1])
    assert served["text_index"].numpy().tolist() == [0, 0, 1]
    assert served["segment_ids"].numpy().tolist() == [[0, 1, 1, 1], [0, 1, 1, 1], [0, 1, 0, 0]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outputs": ["input_ids"]}, 'An output is "token_ids"'),
        ({"outputs": ["word_ids"]}, "needs is_split_into_words"),
        ({"stride": 1}, "sequence_length. Give that too"),
        ({"truncation": True}, "truncation is"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        small(**options)


def test_the_mask_token_is_the_one_that_the_files_name(tmp_path):
    assert real_tokenizers.core("roberta").mask_token_id == 50264
    small().with_special_tokens(["<hole>"]).save_pretrained(tmp_path)
    assert Tokenizer.from_pretrained(tmp_path).mask_token_id is None
    (tmp_path / "tokenizer_config.json").write_text('{"mask_token": "<hole>"}')
    Tokenizer.from_config(Tokenizer.from_pretrained(tmp_path).get_config()).save_pretrained(
        tmp_path / "again"
    )
    assert BytePairTokenizer.from_pretrained(tmp_path / "again").mask_token_id == 257


@pytest.mark.integration
def test_a_subclass_exports_through_its_own_methods(tmp_path):
    class Shifted(BytePairTokenizer):
        def call(self, texts, *arguments, **options):
            outputs = super().call(texts, *arguments, **options)
            return outputs | {"token_ids": outputs["token_ids"] + 1}

    export(Shifted(small().core), tmp_path / "export")
    saved = tf.saved_model.load(tmp_path / "export")
    assert saved.tokenize(tf.constant(["ab"]))["token_ids"].numpy().tolist() == [[257]]


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(("multiple", "length"), [(8, None), (3, 12), (1, None)])
def test_padding_to_a_multiple(engine, side, multiple, length):
    options = {"padding_side": side, "pad_to_multiple_of": multiple, "sequence_length": length}
    core = real_tokenizers.core("roberta").replace(
        **options, padding="longest", add_special_tokens=True, engine=engine
    )
    layer = BytePairTokenizer(core, outputs=["token_ids", "padding_mask"])
    traced = tf.function(layer, input_signature=[tf.TensorSpec([None], tf.string)])
    reference = real_tokenizers.reference("roberta")
    reference.enable_padding(direction=side, pad_id=1, pad_to_multiple_of=multiple)
    if length:
        reference.enable_truncation(length)
    for texts in QUESTIONS, CONTEXTS, ["a b c d e f"], [""]:
        expected = reference.encode_batch(texts)
        for rows in core.encode_batch(texts).padded(), layer(texts), traced(texts):
            assert np.array(rows["token_ids"]).tolist() == [row.ids for row in expected]
            assert np.array_equal(rows["padding_mask"], [row.attention_mask for row in expected])


def test_a_multiple_pads_by_itself_and_must_divide_the_length():
    layer = BytePairTokenizer({"a": 0}, [], pad_to_multiple_of=4)
    chat = ChatEncoder(layer, {"turns": {"*": "{content}"}})
    assert layer(["aaaaa", ""]).shape == (2, 8)
    assert chat([[{"role": "user", "content": "a"}]])["token_ids"].shape == (1, 4)
    with pytest.raises(
        ValueError, match="sequence_length=6 is no multiple of pad_to_multiple_of=4"
    ):
        layer.replace(sequence_length=6)

from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_bpe
from keras_bpe import BytePairTokenizer, DeviceTokenizer, TokenEmbedding, Tokenizer
from tests.support import real_tokenizers
from tests.support.variants import mostly_slow

TEXTS = ["Wow!", "", "A<|endoftext|>b", "Wow", "a rather dull film"]
LABELS = tf.constant([1.0, 0.0, 0.0, 1.0, 0.0])
FORMS = {
    "ragged": {},
    "ragged with a mask": {"return_padding_mask": True},
    "longest": {"padding": "longest"},
    "multiple": {"pad_to_multiple_of": 4},
    "short": {"sequence_length": 8},
    "long": {"sequence_length": 64},
    "with a mask": {"sequence_length": 8, "return_padding_mask": True},
    "dict": {"sequence_length": 8, "outputs": ["token_ids", "padding_mask", "starts"]},
    "dict without a mask": {"padding": "longest", "outputs": ["token_ids"]},
}


def gpt2(**options):
    return BytePairTokenizer(Tokenizer(real_tokenizers.core("gpt2"), **options))


def averaged(embedding, tokens):
    return keras.layers.GlobalAveragePooling1D()(embedding(tokens)).numpy()


def expected_averages(embedding, tokenizer):
    matrix = embedding.embeddings.numpy()
    return [matrix[ids].sum(0) / max(len(ids), 1) for ids in tokenizer.core.encode_batch(TEXTS)]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("framing", [None, "add_start_token", "add_end_token"])
def test_only_the_tokens_are_averaged(form, side, framing):
    """GPT-2's start, end and pad id are one and the same."""
    tokenizer = gpt2(padding_side=side, **{framing: True} if framing else {}).replace(**FORMS[form])
    embedding, tokens = TokenEmbedding(tokenizer, 3), tokenizer(TEXTS)
    for same in tokens, tf.nest.map_structure(tf.identity, tokens):  # As after `tf.data`.
        found = averaged(embedding, same)
        np.testing.assert_allclose(found, expected_averages(embedding, tokenizer), atol=1e-7)


@pytest.mark.parametrize("form", ["longest", "short", "dict without a mask"])
def test_a_text_may_end_in_the_token_that_pads(form):
    texts = tf.constant(["Hi<|endoftext|>", "<|endoftext|>", "a b c"])
    ragged, dense = (
        classifier(gpt2(engine="native").replace(**FORMS[f])) for f in ("ragged", form)
    )
    dense.set_weights(ragged.get_weights())
    np.testing.assert_allclose(dense.predict(texts, verbose=0), ragged(texts), atol=1e-7)


def test_its_tokenizer_keeps_its_padding():
    tokenizer = gpt2()
    TokenEmbedding(tokenizer, 2)
    for name, value in ("padding_side", "left"), ("pad_token", "!"), ("add_end_token", True):
        with pytest.raises(AttributeError, match="A TokenEmbedding was made from this layer"):
            setattr(tokenizer, name, value)
    tokenizer.sequence_length = 2
    assert tokenizer(["Hi"]).numpy().tolist() == [[17250, 50256]]


@pytest.mark.parametrize("form", ["ragged", "longest"])
def test_a_batch_of_nothing_but_empty_texts(form):
    tokenizer = gpt2().replace(**FORMS[form])
    embedding = TokenEmbedding(tokenizer, 3)
    pool = keras.layers.GlobalAveragePooling1D()
    traced = tf.function(lambda texts: pool(embedding(tokenizer(texts))))
    assert not averaged(embedding, tokenizer(["", ""])).any()
    assert traced(tf.constant(["", ""])).numpy().tolist() == [[0, 0, 0]] * 2


def test_the_device_layers_output_and_numpys():
    device = DeviceTokenizer(BytePairTokenizer({"a": 0, "b": 1, "ab": 2}, ["a b"]), 8, 4)
    embedding = TokenEmbedding(device, 3)
    a, _, ab = embedding.embeddings.numpy()
    texts = ["aba", ""]
    for tokens in device(device.to_bytes(texts)), device.core.encode_batch(texts).padded():
        np.testing.assert_allclose(averaged(embedding, tokens), [(a + ab) / 2, 0 * a], atol=1e-7)


def classifier(tokenizer, middle=keras.layers.GlobalAveragePooling1D):
    layers = [tokenizer, TokenEmbedding(tokenizer, 4), middle(), keras.layers.Dense(1, "sigmoid")]
    return keras.Sequential([keras.Input((), dtype="string"), *layers])


@pytest.mark.optimized
def test_a_classifier_trains_on_empty_texts_and_saves(tmp_path, engine):
    model, texts = classifier(gpt2(engine=engine)), tf.constant(TEXTS)
    model.compile(keras.optimizers.Adam(0.1), "binary_crossentropy")
    losses = model.fit(texts, LABELS, batch_size=1, epochs=3, verbose=0).history["loss"]
    assert losses[-1] < losses[0]
    expected = model(texts).numpy()
    model.save(tmp_path / "model.keras")
    others = [keras.saving.load_model(tmp_path / "model.keras")]
    for length in 8, 64:
        others.append(classifier(gpt2(sequence_length=length, engine=engine)))
        others[-1].set_weights(model.get_weights())
    for other in others:
        np.testing.assert_allclose(other(texts), expected, atol=1e-6)


@pytest.mark.integration
@pytest.mark.parametrize("form", ["ragged", "longest", "with a mask"])
def test_a_classifier_exports(form, tmp_path):
    model, texts = (
        classifier(gpt2().replace(**FORMS[form]), lambda: keras.layers.LSTM(2)),
        tf.constant(TEXTS),
    )
    keras_bpe.export(model, tmp_path / "served")
    saved = tf.saved_model.load(str(tmp_path / "served"))
    np.testing.assert_allclose(saved.serve(texts), model(texts), atol=1e-6)
    np.testing.assert_allclose(saved.serve(texts[1:2]), model(texts)[1:2], atol=1e-6)


def test_padding_that_text_can_give_needs_its_mask():
    tokenizer = BytePairTokenizer({"!": 0, "a": 1, "<pad>": 2}, [], sequence_length=4)
    with pytest.raises(ValueError, match="pads with id 0.*return_padding_mask=True"):
        TokenEmbedding(tokenizer, 2)(tokenizer(["a!"]).numpy())
    for mended in tokenizer, tokenizer.replace(return_padding_mask=True):
        embedding = TokenEmbedding(mended, 2)
        expected = embedding.embeddings.numpy()[:2].mean(0)
        np.testing.assert_allclose(averaged(embedding, mended(["a!"])), [expected], atol=1e-7)


@pytest.mark.parametrize("wrong", [["Hello"], {"input_ids": np.ones((1, 2), int)}, np.ones((1, 2))])
def test_what_is_no_output_of_a_tokenizer_is_refused(wrong):
    with pytest.raises(TypeError, match="Expected what a tokenizer layer gives"):
        TokenEmbedding(gpt2(), 2)(wrong)


def test_lists_are_ragged_rows_and_never_ids_with_a_mask():
    tokenizer = gpt2()
    embedding, rows = TokenEmbedding(tokenizer, 3), [[15496, 995], [1, 0]]
    expected = embedding.embeddings.numpy()[rows].mean(1)
    for given in rows, tuple(rows), list(map(np.array, rows)), list(map(tf.constant, rows)):
        np.testing.assert_allclose(averaged(embedding, given), expected, atol=1e-7)
    assert embedding(([1, 2], [])).shape == (2, 2, 3)
    uneven = tokenizer.core.encode_batch(TEXTS).to_list()
    masks = [[True] * len(row) for row in uneven]
    for given in uneven, (uneven, masks), {"token_ids": uneven, "padding_mask": masks}:
        np.testing.assert_allclose(
            averaged(embedding, given), expected_averages(embedding, tokenizer), atol=1e-7
        )


def test_a_padded_matrix_may_come_as_lists():
    tokenizer = gpt2(sequence_length=8)
    embedding = TokenEmbedding(tokenizer, 3)
    found = averaged(embedding, tokenizer(TEXTS).numpy().tolist())
    np.testing.assert_allclose(found, expected_averages(embedding, tokenizer), atol=1e-7)


def usual(name, **options):
    return BytePairTokenizer(real_tokenizers.loaded(name).spec, **options)


BATCHINGS = {
    "padded": lambda data: data.padded_batch(2),
    "bucketed": lambda data: data.bucket_by_sequence_length(
        lambda *tokens: tf.size(tokens[0]), [64], [2, 2]
    ),
}


@pytest.mark.parametrize("name", ["gpt2", "gemma3"])
@pytest.mark.parametrize("batched", BATCHINGS.values(), ids=BATCHINGS)
def test_padding_that_a_dataset_added_is_masked_or_refused(name, batched):
    texts = ["Hi", "one two three four five"]
    data, lengths = tf.data.Dataset.from_tensor_slices(texts), usual(name).core.count(texts)
    for options in {}, {"padding": "longest"}:
        tokenizer = usual(name, **options)
        (ids,) = batched(data.map(tokenizer))
        with pytest.raises(ValueError, match="something else padded.*return_padding_mask=True"):
            TokenEmbedding(tokenizer, 2)(ids)
        tokenizer = usual(name, **options, return_padding_mask=True)
        embedding = TokenEmbedding(tokenizer, 2)
        (tokens,) = batched(data.map(tokenizer))
        assert embedding.compute_mask(tokens).numpy().sum(1).tolist() == lengths.tolist()
    TokenEmbedding(tokenizer := usual(name, padding="longest"), 2)
    for call in tokenizer, tokenizer.tokenize, tokenizer.replace(sequence_length=9):
        with pytest.raises(ValueError, match="one text at a time.*return_padding_mask=True"):
            data.map(call)


def test_others_may_pad_with_any_id_on_any_side():
    embedding = TokenEmbedding(gpt2(sequence_length=4), 3, add_positions=True)
    ids = np.array([[7, 8, -1, -1], [-1, -1, 7, 8], [99999, 7, 8, 0]])
    mask = np.isin(ids, [7, 8])
    alone = embedding(ids[:1, :2]).numpy()[0]
    for vectors in embedding((ids, mask)), embedding(ids, mask=mask), embedding([ids, mask * 1]):
        np.testing.assert_array_equal(vectors.numpy()[mask], np.tile(alone, (3, 1)))
        assert not vectors.numpy()[~mask].any()
    with pytest.raises(ValueError, match="must have the shape of the ids"):
        embedding(ids, mask=mask[:, 0])


@pytest.mark.parametrize("name", ["llama2", "gemma3"])
def test_ragged_ids_are_padded_on_the_right_as_cudnn_needs(name):
    tokenizer = usual(name, add_special_tokens=False)
    assert tokenizer.padding_side == "left"
    mask = TokenEmbedding(tokenizer, 2).compute_mask(tokenizer(["Hi", "", "a b c"]))
    assert mask.numpy().tolist() == [[1, 0, 0], [1, 0, 0], [1, 1, 1]]


@pytest.mark.parametrize("name", ["llama2", "gemma3"])
def test_a_packed_row_alone_is_masked_although_the_tokenizer_pads_on_the_left(name):
    tokenizer = usual(name, sequence_length=12)
    ((x, _, _),) = keras_bpe.pack(["Hi", "a b"], tokenizer, 12).batch(1)
    mask = TokenEmbedding(tokenizer, 2).compute_mask(x["token_ids"])
    assert mask.numpy().tolist() == x["padding_mask"].numpy().tolist() != [[True] * 12]


def test_a_packed_row_brings_its_positions():
    tokenizer = gpt2(sequence_length=8)
    embedding = TokenEmbedding(tokenizer, 2, add_positions=True)
    ((x, _, _),) = keras_bpe.pack(["a b", "a b"], tokenizer, 8).batch(1)
    (vectors,) = embedding(x).numpy()
    ids = x["token_ids"].numpy()[0, :3]
    expected = embedding.embeddings.numpy()[ids] + embedding.position_embeddings.numpy()[:3]
    np.testing.assert_allclose(vectors, [*expected, *expected, [0, 0], [0, 0]])


@pytest.mark.optimized
def test_positions_need_a_length_that_the_rows_keep_to():
    with pytest.raises(ValueError, match="Give the tokenizer a sequence_length"):
        TokenEmbedding(gpt2(), 2, add_positions=True)
    embedding, ragged = TokenEmbedding(gpt2(sequence_length=2), 2, add_positions=True), gpt2()
    with pytest.raises(ValueError, match="3 columns, and the TokenEmbedding has 2 positions"):
        embedding(ragged(["a b c"]))
    traced = tf.function(embedding, input_signature=[tf.RaggedTensorSpec([None, None], tf.int32)])
    assert traced(ragged(["a b", "c"])).shape == (2, 2, 2)
    with pytest.raises(tf.errors.InvalidArgumentError, match="must_fit_the_sequence_length"):
        traced(ragged(["a b c"]))
    compiled = tf.function(embedding, [tf.TensorSpec([None, None], tf.int32)], jit_compile=True)
    assert compiled(tf.constant([[1, 2]])).shape == (1, 2, 2)
    with pytest.raises(tf.errors.InvalidArgumentError):
        compiled(tf.constant([[1, 2, 3]]))


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_embedding_opens(version):
    """Its vector for an id is that id, and it pads on the left with id 3."""
    model = keras.saving.load_model(Path(__file__).parents[1] / f"data/embedding_v{version}.keras")
    assert model(np.array([[3, 3, 1, 2], [3, 3, 3, 3]])).numpy().tolist() == [[1.5], [0]]


@pytest.mark.parametrize("form", mostly_slow(FORMS, quick=["ragged", "longest", "dict"]))
@pytest.mark.parametrize("policy", ["float32", "mixed_float16"])
def test_a_model_that_starts_with_it_takes_a_dataset(form, policy):
    tokenizer = gpt2(engine="native").replace(**FORMS[form])
    embedding = TokenEmbedding(tokenizer, 3, dtype=policy)
    model = keras.Sequential([embedding, keras.layers.GlobalAveragePooling1D()])
    data = tf.data.Dataset.from_tensor_slices(TEXTS).batch(2).map(lambda text: (tokenizer(text),))
    found = model.predict(data, verbose=0)
    np.testing.assert_allclose(found, expected_averages(embedding, tokenizer), atol=1e-4)

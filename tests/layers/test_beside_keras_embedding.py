"""`TokenEmbedding` beside Keras's own embedding, through all that Keras does to a layer.

The tokenizer pads with id 0, so both must give the same. Other test files run this one on JAX, on
PyTorch and on the oldest Keras.
"""

import pickle

import keras
import numpy as np
import pytest
from keras import layers, ops

from keras_bpe import TokenEmbedding, Tokenizer

SIZE, WIDTH = 1200, 8
# bfloat16 would round 1001 and 1199.
IDS = np.array([[1001, 5, 0, 0], [7, 1199, 257, 3], [9, 0, 0, 0]], "int32")
LABELS = np.array([1.0, 0.0, 1.0])
MATRIX = np.random.default_rng(0).normal(size=(SIZE, WIDTH)).astype("float32")
TOKENIZER = Tokenizer(
    {"<pad>": 0} | {chr(0x4E00 + id): id for id in range(1, SIZE)},
    [],
    unsplittable_tokens=["<pad>"],
    pad_token="<pad>",
    sequence_length=4,
)


def ours(**options):
    return TokenEmbedding(TOKENIZER, WIDTH, weights=MATRIX, **options)


def theirs(**options):
    return layers.Embedding(SIZE, WIDTH, mask_zero=True, weights=MATRIX, **options)


def numbers(tensor):
    return ops.convert_to_numpy(ops.cast(tensor, "float32"))


def tokens_only(vectors, ids=IDS):
    return numbers(vectors)[ids != 0]


def classifier(embedding, has_input=True):
    head = [layers.GlobalAveragePooling1D(), layers.Dense(1, kernel_initializer="ones")]
    first = [keras.Input((None,), dtype="int32")] if has_input else []
    return keras.Sequential([*first, embedding, *head])


def functional(embedding):
    ids = keras.Input((None,), dtype="int32")
    vectors = layers.Dense(2, kernel_initializer="ones")(embedding(ids) * 2)
    mask = embedding.compute_mask(ids)
    return keras.Model(ids, layers.GlobalAveragePooling1D()(vectors, mask=mask))


def trained(model):
    model.compile(keras.optimizers.SGD(0.01), "mse", jit_compile=False)
    model.fit(IDS, LABELS, epochs=2, shuffle=False, verbose=0)
    return model


def reloaded(model, folder):
    model.save(folder / "model.keras")
    return keras.saving.load_model(folder / "model.keras")


def training(make, folder):
    model = trained(classifier(make(embeddings_regularizer="l2")))
    assert (numbers(model.layers[0].embeddings) != MATRIX).any()
    return model.layers[0].embeddings, model(IDS)


def freezing(make, folder):
    later = make()
    later.trainable = False
    models = classifier(make(trainable=False)), reloaded(classifier(later), folder)
    for model in map(trained, models):
        np.testing.assert_array_equal(numbers(model.layers[0].embeddings), MATRIX)
    later.trainable = True
    return [model(IDS) for model in models], len(later.trainable_weights)


def lora(make, folder):
    embedding = make()
    embedding.enable_lora(2, a_initializer="ones")
    model = trained(classifier(embedding))
    assert len(embedding.trainable_weights) == 2
    return embedding.embeddings, model(IDS), reloaded(model, folder)(IDS)


def quantizing(mode):
    def quantized(make, folder):
        model = classifier(make())
        model.quantize(mode, filters="embedding")
        again = reloaded(model, folder)
        assert model.layers[0].quantization_mode == again.layers[0].quantization_mode == mode
        return model(IDS), again(IDS), again.layers[0].compute_mask(IDS)

    return quantized


def an_assigned_policy(make, folder):
    half, small = make(), make()
    half.dtype_policy, small.dtype_policy = "mixed_bfloat16", "int8_from_float32"
    types = [half.compute_dtype, half.dtype, keras.backend.standardize_dtype(half(IDS).dtype)]
    assert types == ["bfloat16", "float32", "bfloat16"] and small.quantization_mode == "int8"
    return tokens_only(half(IDS)), tokens_only(small(IDS))


def masks(make, folder):
    lstm = layers.LSTM(2, kernel_initializer="ones", recurrent_initializer="ones")
    model = functional(make())
    return make().compute_mask(IDS), lstm(make()(IDS)), model(IDS), reloaded(model, folder)(IDS)


def shapes(make, folder):
    symbolic = make()(keras.Input((4,), dtype="int32"))
    assert make().compute_output_shape((None, 4)) == symbolic.shape == (None, 4, WIDTH)
    return classifier(make()).compute_output_shape((3, 4)), make().count_params()


def wrappers(make, folder):
    ids = np.stack([IDS, IDS[::-1]])
    vectors = layers.TimeDistributed(make())(ids)
    assert vectors.shape == (2, 3, 4, WIDTH)
    with keras.RematScope("full"):
        rematerialized = make()
    return tokens_only(vectors, ids), tokens_only(rematerialized(IDS))


def stateless_calls(make, folder):
    other = ops.convert_to_tensor(MATRIX[::-1].copy())
    vectors, _ = make().stateless_call([other], [], ops.convert_to_tensor(IDS))
    model = classifier(make())
    weights = [other, *(weight.value for weight in model.trainable_variables[1:])]
    return tokens_only(vectors), model.stateless_call(weights, [], ops.convert_to_tensor(IDS))[0]


def cloning(make, folder):
    model = functional(make(embeddings_constraint="unit_norm"))
    clone = keras.models.clone_model(model)
    clone.set_weights(model.get_weights())
    assert clone.layers[1].embeddings_constraint is not None
    return clone(IDS), pickle.loads(pickle.dumps(model))(IDS)


def weight_files(make, folder):
    model, found = trained(classifier(make())), []
    for name, options in ("a.weights.h5", {}), ("b.weights.json", {"max_shard_size": 1}):
        model.save_weights(folder / name, **options)
        (other := classifier(make())).load_weights(folder / name)
        found.append(other(IDS))
    keras.Sequential(model.layers[1:]).save(folder / "head.keras")
    with pytest.raises(ValueError, match="expected 1 variables, but received 0"):
        classifier(make()).load_weights(folder / "head.keras")
    return found


@keras.saving.register_keras_serializable("tests")
class Subclass(keras.Model):
    def __init__(self, embedding, **kwargs):
        super().__init__(**kwargs)
        is_stored = isinstance(embedding, dict)
        self.embedding = layers.deserialize(embedding) if is_stored else embedding
        self.pool = layers.GlobalAveragePooling1D()
        self.score = layers.Dense(1, kernel_initializer="ones")

    def call(self, ids):
        return self.score(self.pool(self.embedding(ids)))

    def get_config(self):
        return super().get_config() | {"embedding": layers.serialize(self.embedding)}


def a_subclass_of_model(make, folder):
    return reloaded(trained(Subclass(make())), folder)(IDS)


JOBS = {
    job.__name__: job
    for job in (
        *(training, freezing, lora, an_assigned_policy, masks, shapes, wrappers, stateless_calls),
        *(cloning, weight_files, a_subclass_of_model),
    )
} | {mode: quantizing(mode) for mode in ("int8", "int4")}


@pytest.mark.parametrize("job", JOBS)
def test_both_give_the_same(job, tmp_path):
    found, expected = (keras.tree.flatten(JOBS[job](make, tmp_path)) for make in (ours, theirs))
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(numbers(one), numbers(other), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("mode", [None, "int8", "int4"])
@pytest.mark.parametrize("tie_weights", [True, False])
def test_reverse_gives_the_logits_of_keras_with_positions_too(mode, tie_weights, tmp_path):
    embedding = ours(add_positions=True, tie_weights=tie_weights)
    reference = layers.ReversibleEmbedding(SIZE, WIDTH, tie_weights=tie_weights)
    reference.build()
    *matrices, positions = embedding.get_weights()
    reference.set_weights(matrices)
    if mode:
        embedding.quantize(mode), reference.quantize(mode)
    ids = keras.Input((None,), dtype="int32")
    model = reloaded(keras.Model(ids, embedding(embedding(ids), reverse=True)), tmp_path)
    expected = reference(reference(IDS) + ops.convert_to_tensor(positions), reverse=True)
    np.testing.assert_allclose(tokens_only(model(IDS)), tokens_only(expected), atol=1e-4)


def test_the_loss_on_logits_leaves_the_padding_out():
    embedding, ids = ours(), keras.Input((None,), dtype="int32")
    model = keras.Model(ids, embedding(embedding(ids), reverse=True))
    model.compile(loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    losses = [model.evaluate(rows, rows // 2, verbose=0) for rows in (IDS[:1], IDS[:1, :2])]
    assert losses[0] == pytest.approx(losses[1])


@pytest.mark.parametrize("policy", ["mixed_bfloat16", "mixed_float16", "bfloat16"])
def test_no_id_is_rounded_in_a_sequential_without_an_input(policy, tmp_path):
    model = keras.Sequential([ours(dtype=policy)])
    np.testing.assert_allclose(tokens_only(model(IDS)), MATRIX[IDS[IDS != 0]], atol=0.02)
    np.testing.assert_array_equal(numbers(reloaded(model, tmp_path)(IDS)), numbers(model(IDS)))
    with pytest.raises(TypeError, match='An Input for ids needs dtype="int32"'):
        ours(dtype=policy)(keras.Input((4,)))


def test_lora_with_positions_trains_and_loads(tmp_path):
    model = trained(classifier(ours(add_positions=True, lora_rank=2)))
    assert len(model.layers[0].trainable_weights) == 3
    np.testing.assert_allclose(numbers(reloaded(model, tmp_path)(IDS)), numbers(model(IDS)), 1e-5)

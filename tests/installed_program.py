"""The main job, as an installed package must do it. Takes GPT-2's folder, and prints JSON."""

import json
import sys

import keras
import tensorflow as tf

import keras_bpe

texts = tf.constant(json.loads(sys.argv[2]))
layer = keras_bpe.BytePairTokenizer.from_pretrained(sys.argv[1])


def in_tf_data(layer):
    return next(iter(tf.data.Dataset.from_tensors(texts).map(layer))).to_list()


def after_fit_and_export():
    text = keras.Input((), dtype="string")
    ids, mask = layer.with_special_tokens(sequence_length=64, return_padding_mask=True)(text)
    vectors = keras.layers.Embedding(layer.vocabulary_size(), 2)(ids)
    score = keras.layers.GlobalAveragePooling1D()(vectors, mask=mask)
    trained = keras.Model(text, score)
    trained.compile("sgd", "mse")
    trained.fit(texts, tf.zeros([len(texts), 2]), verbose=0)
    keras.Model(text, [ids, mask, score]).save("model.keras")
    keras_bpe.export(keras.saving.load_model("model.keras"), "served")
    saved = tf.saved_model.load("served")
    return tf.ragged.boolean_mask(*saved.serve(texts)[:2]).to_list()


def normalized_in_a_graph():
    """Whether NFC joins an old pair, and a pair that Unicode 16 added, or else the refusal."""
    tokenizer = keras_bpe.Tokenizer.from_pretrained(sys.argv[3], engine="graph")
    joins_old = tokenizer.encode("e\u0301 😀") == tokenizer.encode("\xe9 😀")
    try:
        return joins_old, tokenizer.encode("\U000105d2\u0307") == tokenizer.encode("\U000105c9")
    except tf.errors.InvalidArgumentError as error:
        return joins_old, error.message


rows = {"eager": layer(texts).to_list(), "tf.data": in_tf_data(layer)}
if layer.core.active_engine == "native":
    rows["op"] = in_tf_data(layer.with_special_tokens(engine="native"))
result = {"package": keras_bpe.__file__, "tensorflow": tf.__version__, "rows": rows}
if sys.argv[3:]:
    rows["export"] = after_fit_and_export()
    result["normalized"] = normalized_in_a_graph()
print(json.dumps(result))

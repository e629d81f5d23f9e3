import json

import keras
import pytest
import tensorflow as tf

import keras_bpe
from tests.support import pairs, real_tokenizers
from tests.support.processes import run_python
from tests.support.variants import mostly_slow

TEXTS = ["Unwatchable,  très  <|endoftext|><s>😀" + "ab" * 200, "!", ""]

WITH_TENSORFLOW_ALONE = """
    import json, sys
    sys.modules["keras_bpe"] = None
    if sys.argv[3] == "False":
        sys.modules["tensorflow_text"] = None
    else:
        import tensorflow_text
    import tensorflow as tf
    saved, text = tf.saved_model.load(sys.argv[1]), tf.constant(json.loads(sys.argv[2]))
"""


def run_export(folder, code, normalizes=False):
    return run_python(WITH_TENSORFLOW_ALONE + code, folder, json.dumps(TEXTS), normalizes)


@pytest.mark.parametrize("name", mostly_slow(real_tokenizers.NAMES, quick=["gpt2", "pythia"]))
def test_an_exported_tokenizer(name, tmp_path):
    keras_bpe.export(pairs.real(name), tmp_path / "saved")
    code = """
    def rows(outputs, key="token_ids"):
        return tf.ragged.boolean_mask(outputs[key], outputs["padding_mask"]).to_list()
    call = saved.signatures
    print(json.dumps({
        "all": rows(call["serving_default"](text=text)),
        "none": rows(call["tokenize_plain"](text=text)),
        "ends": rows(call["tokenize_with_offsets"](text=text), "ends"),
        "text": [t.decode() for t in call["detokenize"](**saved.serve(text))["text"].numpy()],
    }))
    """
    reference = real_tokenizers.reference(name)
    result = run_export(tmp_path / "saved", code, name in ("pythia", "modernbert", "qwen3"))
    for allowed_special in ("all", "none"):
        assert result[allowed_special] == pairs.reference_ids(reference, TEXTS, allowed_special)
    assert result["text"] == reference.decode_batch(result["all"], skip_special_tokens=False)
    assert result["ends"][0][-1] == len(TEXTS[0].encode())


class Subclassed(keras.Model):
    input_dtype = "string"

    def __init__(self, tokenizer):
        super().__init__()
        self.tokenizer = tokenizer

    def call(self, texts, training=False):
        return self.tokenizer(texts, training=training)


def sequential(layer):
    return keras.Sequential([keras.Input((), dtype="string"), layer])


@pytest.mark.parametrize(
    ("export", "model_of"), [(keras.Model.export, sequential), (keras_bpe.export, Subclassed)]
)
def test_an_exported_model(export, model_of, tmp_path):
    model = model_of(pairs.real("gpt2").with_special_tokens(sequence_length=16))
    model(tf.constant(TEXTS))
    export(model, str(tmp_path / "saved"))
    expected = pairs.reference_ids(real_tokenizers.reference("gpt2"), TEXTS)
    ids = run_export(tmp_path / "saved", "\n    print(saved.serve(text).numpy().tolist())")
    assert ids == [(row + [0] * 16)[:16] for row in expected]


@pytest.mark.parametrize("names", [{"assets"}, {"notes.txt", "saved_model.pb"}])
def test_other_files_are_never_replaced(names, tmp_path):
    for name in names:
        (tmp_path / name).write_text("mine")
    with pytest.raises(FileExistsError, match="no SavedModel"):
        keras_bpe.export(pairs.real("gpt2"), tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == names


def test_a_failed_export_leaves_the_earlier_one(tmp_path):
    earlier = tmp_path / "saved" / "saved_model.pb"
    earlier.parent.mkdir()
    earlier.write_text("earlier")
    with pytest.raises(ValueError, match="built|called"):
        keras_bpe.export(keras.Sequential([keras.layers.Dense(1)]), earlier.parent)
    assert list(tmp_path.rglob("*")) == [earlier.parent, earlier]
    assert earlier.read_text() == "earlier"

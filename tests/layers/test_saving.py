import json
import pickle
import shutil
from pathlib import Path

import keras
import pytest
import tensorflow as tf

from keras_bpe import BytePairTokenizer
from tests.support import pairs, real_tokenizers
from tests.support.processes import run_python


def model_of(layer):
    return keras.Sequential([keras.Input((), dtype="string"), layer])


@pytest.mark.integration
def test_keras_file_opens_in_a_fresh_process_without_the_vocabulary(texts, expected, tmp_path):
    files = shutil.copytree(real_tokenizers.folder("gpt2"), tmp_path / "files")
    model_of(BytePairTokenizer.from_pretrained(files)).save(tmp_path / "model.keras")
    shutil.rmtree(files)
    code = """
        import json, sys
        import keras_bpe, keras, tensorflow as tf
        model = keras.saving.load_model(sys.argv[1])
        print(model(tf.constant(json.loads(sys.argv[2]))).to_list())
    """
    assert run_python(code, tmp_path / "model.keras", json.dumps(texts)) == expected


@pytest.mark.parametrize(
    "copy",
    [
        lambda layer: BytePairTokenizer.from_config(json.loads(json.dumps(layer.get_config()))),
        lambda layer: keras.models.clone_model(model_of(layer)).layers[0],
        lambda layer: pickle.loads(pickle.dumps(layer)),
    ],
    ids=["from_config", "clone_model", "pickle"],
)
def test_a_copy_keeps_every_option(copy):
    layer = BytePairTokenizer.from_pretrained(
        real_tokenizers.folder("roberta"),
        sequence_length=6,
        add_prefix_space=True,
        dtype="int64",
        allowed_special={"<mask>"},
        pad_token="<unk>",
        add_special_tokens=True,
        padding_side="left",
    )
    copied = copy(layer)
    assert copied is not layer and copied.get_config() == layer.get_config()
    ids = copied(["Hi <mask>"])
    assert ids.dtype == tf.int64
    assert ids.numpy().tolist() == [
        [3, 3, *real_tokenizers.reference("roberta").encode(" Hi <mask>").ids]
    ]


def test_a_keras_file_of_format_1_opens():
    model = keras.saving.load_model(Path(__file__).parents[1] / "data" / "model_v1.keras")
    assert model(tf.constant(["abba<end>", "b"])).numpy().tolist() == [[2, 1, 0, 3], [1, 3, 3, 3]]


def test_save_pretrained_gives_hugging_face_the_same_ids(texts, tmp_path):
    layer = pairs.real("gpt2").with_special_tokens(["<pad>"], pad_token="<pad>")
    layer.save_pretrained(tmp_path)
    again, reference = pairs.from_json(json.loads((tmp_path / "tokenizer.json").read_bytes()))
    pairs.assert_same_ids(layer, reference, [*texts, "a<pad>"], engines=["native"])
    assert again.get_vocabulary() == layer.get_vocabulary()
    assert BytePairTokenizer.from_pretrained(tmp_path).pad_token_id == 50257


@pytest.mark.integration
def test_loading_does_not_need_tensorflow():
    code = """
        import sys
        sys.modules["tensorflow"] = None
        import keras_bpe
        layer = keras_bpe.BytePairTokenizer.from_pretrained(sys.argv[1])
        print(type(layer).from_config(layer.get_config()).vocabulary_size())
    """
    assert run_python(code, real_tokenizers.folder("gpt2"), KERAS_BACKEND="jax") == 50257

"""What importing and the commands cost, and that `.keras` files open in every order of imports."""

import pytest

import keras_bpe
from tests.support import engines
from tests.support.processes import ROOT, run_python
from tests.support.variants import mostly_slow

DATA = ROOT / "tests" / "data"
FRAMEWORKS = "sorted({'keras', 'tensorflow', 'jax'} & sys.modules.keys())"

ORDERS = [
    "import keras_bpe, keras",
    "import keras, keras_bpe",
    "import keras_bpe, tensorflow, keras",
    "import tensorflow, keras_bpe, keras",
    "from keras_bpe import Tokenizer; import keras",
    "from keras_bpe import DeviceTokenizer; import keras",
    "import keras_bpe.layers.chat_encoder, keras",
    "import keras_bpe.engines.device.text, keras",
    "import keras_bpe.tensors.arrays, keras",
    "import keras_bpe, wrapt; wrapt.register_post_import_hook(id, 'keras'); import keras",
    "import keras_bpe, threading, time; "
    "threading.Thread(target=lambda: time.sleep(0.3) or keras_bpe.ChatEncoder).start(); "
    "import keras",
    f"import pickle; pickle.load(open({str(DATA / 'layer_v1.pickle')!r}, 'rb')); import keras",
]


@pytest.mark.integration
@pytest.mark.parametrize("imports", mostly_slow(ORDERS, quick=[ORDERS[1], *ORDERS[-2:]]))
def test_keras_files_open_in_any_order(imports):
    code = f"""
        import json, sys
        {imports}
        print(json.dumps(sorted(keras.saving.get_custom_objects())))
        assert keras.saving.load_model(sys.argv[1]).layers[0].core.encode("ab") == [2]
    """
    names = "BytePairTokenizer", "ChatEncoder", "DeviceTokenizer", "KerasHubTokenizer"
    names += "TokenEmbedding", "TokenMask"
    registered = run_python(code, DATA / "model_v1.keras")
    assert registered == [f"keras_bpe>{name}" for name in names]


def test_help_imports_not_even_numpy():
    code = """
        import json, sys
        from keras_bpe.cli.main import main
        try:
            main(["--help"])
        except SystemExit:
            print(json.dumps("numpy" in sys.modules))
    """
    assert run_python(code) is False


def test_the_core_and_the_commands_import_no_framework(tmp_path):
    engines.require_kernel()
    (tmp_path / "text").write_text("low lower lowest")
    code = f"""
        import json, os, pkgutil, sys
        from importlib import import_module
        from keras_bpe.cli.main import main
        for name in ("spec", "formats", "documents", "core", "training", "cli"):
            package = import_module(f"keras_bpe.{{name}}")
            for module in pkgutil.walk_packages(package.__path__, f"keras_bpe.{{name}}."):
                module.name.endswith("__main__") or import_module(module.name)
        os.chdir(sys.argv[1])
        for command in [
            "train text -o first --vocabulary-size 258 --pattern \\\\w+|\\\\W --quiet",
            "train text -o model --vocabulary-size 259 --continue-from first --quiet",
            "encode model low",
            "decode model 256",
            "count model text",
            "explain model low",
            "check model text",
            "convert model other.json",
            "pack model text --sequence-length 4 --no-add-end-token -o records",
            "pack model text --sequence-length 4 --no-add-end-token -o arrays --format npy",
        ]:
            assert main(command.split()) == 0, command
        from keras_bpe import Shards
        assert Shards("records")[0][1].tolist() == Shards("arrays")[0][1].tolist()
        print(json.dumps({FRAMEWORKS}))
    """
    assert run_python(code, tmp_path) == []


def test_every_public_name_is_there():
    for name in dir(keras_bpe):
        assert getattr(keras_bpe, name).__name__ == name
    with pytest.raises(AttributeError, match="Tokeniser"):
        _ = keras_bpe.Tokeniser


@pytest.mark.integration
def test_a_native_layer_never_imports_the_graph_engine():
    engines.require_kernel()
    code = """
        import json, sys, keras_bpe, tensorflow as tf
        options = {"engine": "native", "dtype": "string", "sequence_length": 2}
        layer = keras_bpe.BytePairTokenizer({"a": 0, "b": 1, "ab": 2}, ["a b"], **options)
        work = lambda text: (layer.tokenize_with_offsets(text), layer.detokenize([2]))
        for call in work, tf.function(work):
            assert call(tf.constant("ab"))[0][0][0] == "ab"
        print(json.dumps([name for name in sys.modules if "engines.graph" in name]))
    """
    assert run_python(code) == []

import json
import os
import subprocess

import pytest
import tensorflow as tf

from benchmarks.contestants import KERAS_HUB
from keras_bpe import KerasHubTokenizer
from tests.support import pairs, real_tokenizers
from tests.support.environments import python_with
from tests.support.processes import ROOT
from tests.support.variants import mostly_slow


@pytest.mark.integration
@pytest.mark.parametrize("backend", mostly_slow(["tensorflow", "jax"], quick=["tensorflow"]))
def test_with_real_keras_hub(backend):
    """keras-hub does not import under the newest Keras, so it gets an environment of its own."""
    checks = "tests/layers/with_keras_hub.py"
    command = [python_with(KERAS_HUB.clashes), "-m", "pytest", "-p", "no:cacheprovider", checks]
    environment = {**os.environ, "KERAS_BACKEND": backend}
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-5000:] + result.stderr[-1000:]


@pytest.mark.integration
@pytest.mark.parametrize("backend", mostly_slow(["jax", "torch"], quick=["jax"]))
def test_with_grain_and_no_tensorflow(backend):
    texts, script = ["Très bien", "Hi!"], "tests/layers/without_tensorflow.py"
    command = [python_with(KERAS_HUB.clashes), script, real_tokenizers.folder("gpt2")]
    environment = {**os.environ, "KERAS_BACKEND": backend, "PYTHONPATH": str(ROOT)}
    result = subprocess.run(
        [*command, json.dumps(texts)], cwd=ROOT, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr[-3000:]
    ids, generated = json.loads(result.stdout.splitlines()[-1])
    rows = pairs.reference_ids(real_tokenizers.shared_reference("gpt2"), texts)
    assert ids == [[50256, *row, 50256, *[0] * 8][:8] for row in rows]
    assert all(map(str.startswith, generated, texts))


def test_text_comes_back_as_str_outside_a_graph():
    tokenizer = KerasHubTokenizer({"a": 0, "Ã": 1, "©": 2}, [])
    assert tokenizer.detokenize([0, 1, 2, 99]) == "aé"
    assert tokenizer.detokenize([[0], [1], []]) == ["a", "\ufffd", ""]
    assert tokenizer.detokenize([[[0], [0, 0]], [[0]]]) == [["a", "aa"], ["a"]]
    assert tokenizer.detokenize([1], errors="keep").numpy() == b"\xc3"
    assert tf.function(tokenizer.detokenize)(tf.constant([0, 1])).numpy() == "a\ufffd".encode()


def test_the_mask_and_second_end_token_exist_only_where_the_model_has_them():
    plain = KerasHubTokenizer({"a": 0}, [])
    assert not hasattr(plain, "mask_token_id") and not hasattr(plain, "end_token2_id")
    tokens = ["<mask>", "<|end_of_text|>", "<|eot_id|>"]
    for end_token, other_id in ("<|end_of_text|>", 3), ("<|eot_id|>", 2):
        tokenizer = plain.with_special_tokens(tokens, end_token=end_token)
        assert (tokenizer.mask_token_id, tokenizer.end_token2_id) == (1, other_id)


def test_adapting_a_layer_leaves_the_row_to_the_preprocessor():
    layer = pairs.real("gpt2").with_special_tokens(
        sequence_length=4, add_end_token=True, allowed_special="none"
    )
    adapted = KerasHubTokenizer.of(layer)
    assert (adapted.sequence_length, adapted.add_end_token) == (None, False)
    assert (adapted.allowed_special, adapted.end_token_id) == ("none", 50256)
    with pytest.raises(TypeError, match="from_pretrained"):
        KerasHubTokenizer.of("gpt2")


def test_only_the_tokens_with_a_role_are_left_out_of_generated_text():
    tokenizer = KerasHubTokenizer.of(real_tokenizers.core("gptoss"))
    assert set(tokenizer.special_tokens) == {"<|startoftext|>", "<|return|>", "<|endoftext|>"}

"""examples/gpt2.py, with distilgpt2's real weights."""

import json
import shutil
import sys

import huggingface_hub
import numpy as np
import pytest

import keras_bpe
from examples import gpt2, prune_gpt2
from tests.support.downloads import Unavailable
from tests.support.processes import run_python

NEW_TOKENS = 16
# The original model's greedy text. A slow test below derives it again with transformers.
CONTINUATIONS = {
    "The capital of France is": (
        " the capital of the French Republic. The capital of France is the capital of the"
    ),
    "This material may not be published, broadcast,": " rewritten, or redistributed.",
    "Café <|endoftext|> and": " <|endoftext|> are the same as the same as the same",
    "": " The U.S. Department of Justice has been investigating the death of a former",
}
LONGER_THAN_THE_CONTEXT = "Skip this. " * 300 + "The capital of France is"


@pytest.fixture(scope="module", autouse=True)
def weights():
    try:
        huggingface_hub.hf_hub_download(gpt2.MODEL, "model.safetensors")
    except OSError as error:
        raise Unavailable(f"{gpt2.MODEL} cannot be downloaded: {error}") from error


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """Runs the export on prompts, in a process with TensorFlow alone."""
    folder = tmp_path_factory.mktemp("gpt2") / "saved"
    gpt2.export(*gpt2.load(), folder, NEW_TOKENS)
    code = """
    import json, sys
    sys.modules["keras_bpe"] = sys.modules["tensorflow_text"] = sys.modules["examples"] = None
    import tensorflow as tf
    saved = tf.saved_model.load(sys.argv[1])
    texts = saved.serve(tf.constant(json.loads(sys.argv[2])))
    print(json.dumps([text.decode() for text in texts.numpy()]))
    """
    yield lambda prompts: run_python(code, folder, json.dumps(prompts))
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def original():
    pytest.importorskip("torch")
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(gpt2.MODEL)
    return model, transformers.AutoTokenizer.from_pretrained(gpt2.MODEL)


@pytest.mark.integration
def test_the_export_continues_as_the_original_model_does(served):
    assert served(list(CONTINUATIONS)) == list(CONTINUATIONS.values())


@pytest.mark.slow
def test_against_transformers(served, original):
    import torch

    model, tokenizer = original

    def continuation(prompt):
        ids = tokenizer.encode(prompt, split_special_tokens=True) or [tokenizer.eos_token_id]
        ids = torch.tensor([ids[NEW_TOKENS - model.config.n_positions :]])
        mask = torch.ones_like(ids)
        row = model.generate(ids, attention_mask=mask, do_sample=False, max_new_tokens=NEW_TOKENS)
        return tokenizer.decode(row[0, ids.shape[1] :], skip_special_tokens=True)

    assert {prompt: continuation(prompt) for prompt in CONTINUATIONS} == CONTINUATIONS
    prompts = ["日本語の", "Follow us on Twitter", LONGER_THAN_THE_CONTEXT]
    assert served(prompts) == list(map(continuation, prompts))


@pytest.mark.slow
def test_a_packed_document_has_the_logits_that_it_has_alone(original):
    import torch

    model, tokenizer = gpt2.load()
    x, _, _ = next(iter(keras_bpe.pack(gpt2.DOCUMENTS, tokenizer, 40).batch(1)))
    second = x["segment_ids"].numpy() == 2
    alone = original[0](torch.tensor(x["token_ids"].numpy()[second])[None]).logits[0]
    np.testing.assert_allclose(model(x).numpy()[second], alone.detach(), atol=2e-3)


@pytest.mark.slow
def test_the_script_learns_its_documents(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["gpt2.py", str(tmp_path / "saved"), "--steps", "12"])
    gpt2.main()
    assert capsys.readouterr().out.splitlines()[-1] == gpt2.DOCUMENTS[0]


@pytest.mark.integration
def test_a_pruned_model_gives_the_logits_of_the_original(capsys):
    prune_gpt2.main(gpt2.DOCUMENTS)
    vocabulary, tokens, weights, logits = capsys.readouterr().out.splitlines()
    size = int(vocabulary.split()[-2])
    assert "50,257 ids before" in vocabulary and 257 < size < 500 and "(+0.00%)" in tokens
    assert weights == f"Weights: 81,912,576 before, {81_912_576 - (50_257 - size) * 768:,} after"
    assert float(logits.split()[-1]) < 1e-3


def test_the_script_refuses_to_train_for_ever(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["gpt2.py", "saved", "--steps", "-1", "notes.txt"])
    with pytest.raises(SystemExit):
        gpt2.main()
    assert "--steps is 0 or more" in capsys.readouterr().err

import json

import keras
import pytest
import tensorflow as tf

import keras_bpe
from keras_bpe.cli.main import main
from tests.support import c_api, pairs, real_tokenizers
from tests.support import chat as support
from tests.support.chat import conversation, expected_ids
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


THROUGH_THE_C_API = """
    import json, sys
    from concurrent.futures import ThreadPoolExecutor
    from tests.support import c_api

    folder, signatures, requests, normalizes = sys.argv[1], *map(json.loads, sys.argv[2:])
    if normalizes:
        c_api.load_normalization_op()
    session = c_api.Session(folder, signatures)

    def answer(request):
        try:
            return session.run(request[0], **request[1])
        except RuntimeError as error:
            return str(error)

    answers = list(map(answer, requests))
    with ThreadPoolExecutor(16) as threads:
        for together, alone in zip(threads.map(answer, requests * 20), answers * 20):
            assert together == alone, (together, alone)
    assert not {"keras_bpe", "keras", "tensorflow", "tensorflow_text"} & sys.modules.keys()
    assert ("tensorflow_text" in open("/proc/self/maps").read()) == normalizes
    print(json.dumps(answers))
"""
needs_the_c_api = pytest.mark.skipif(not c_api.available, reason="The test finds it on Linux only.")


def serve(folder, requests, normalizes=False):
    """Makes each request alone, then from 16 threads, in a process that imports no TensorFlow."""
    arguments = c_api.signatures_of(folder), requests, normalizes
    return run_python(THROUGH_THE_C_API, folder, *map(json.dumps, arguments))


def rows(outputs, key="token_ids", mask="padding_mask"):
    return tf.ragged.boolean_mask(outputs[key], outputs[mask]).to_list()


def chat_request(conversations, prompted):
    longest = max(map(len, conversations))
    columns = {
        key: [[m[key] for m in row] + [""] * (longest - len(row)) for row in conversations]
        for key in ("role", "content")
    }
    return "chat", columns | {"add_generation_prompt": prompted}


@needs_the_c_api
@pytest.mark.integration
@pytest.mark.parametrize("name", mostly_slow(["smollm2", "qwen3", "gemma3"], quick=["smollm2"]))
def test_every_signature_through_the_c_api(name, tmp_path):
    options = "--allowed-special", "all", "--no-add-special-tokens"
    assert main(["export", str(real_tokenizers.folder(name)), str(tmp_path / "1"), *options]) == 0
    reference = real_tokenizers.reference(name)
    texts = [*TEXTS, "<|im_end|><end_of_turn>e\u0301"]
    ids = pairs.reference_ids(reference, texts)
    # Half a character, an id that no token has, and padding.
    half = reference.token_to_id("<0xE4>" if name == "gemma3" else "ä")
    broken = {"token_ids": [[*ids[1], half, 10**6, half]], "padding_mask": [[True] * 3 + [False]]}
    conversations = [conversation("Hi", "Très bien", system="😀"), conversation("Why?")]
    requests = [
        ("serving_default", {"text": texts}),
        ("tokenize_plain", {"text": texts}),
        ("tokenize_with_offsets", {"text": texts}),
        ("detokenize", broken),
        chat_request(conversations, [False, True]),
        chat_request([conversation("x"), []], [True, True]),
    ]
    tokenized, plain, offsets, decoded, chat, error = serve(
        tmp_path / "1", requests, name == "qwen3"
    )
    assert rows(tokenized) == rows(offsets) == ids
    assert rows(plain) == pairs.reference_ids(reference, texts, "none") != ids
    assert rows(offsets, "ends")[0][-1] == len(texts[0].encode())
    assert decoded == {"text": ["!\ufffd"]}
    original = support.real_reference(name)
    assert rows(chat) == [
        expected_ids(original, messages, prompted)
        for messages, prompted in zip(conversations, [False, True], strict=True)
    ]
    replies = reference.decode_batch(rows(chat, mask="assistant_mask"))
    assert replies[0].endswith("Très bien") and replies[1] == ""
    assert error.startswith("Status 3:") and "Conversation 1 of the batch has no message" in error


@needs_the_c_api
@pytest.mark.slow
def test_an_export_with_a_template_and_a_length_of_its_own(tmp_path):
    tokenizer, reference = support.small(None)
    tokenizer.save_pretrained(tmp_path)
    (tmp_path / "own.jinja").write_text(support.TAGGED)
    options = ["--chat-template", str(tmp_path / "own.jinja"), "--sequence-length", "9"]
    assert main(["export", str(tmp_path), str(tmp_path / "1"), *options]) == 0
    (chat,) = serve(tmp_path / "1", [chat_request([conversation("a", "b", "c")], [True])])
    assert rows(chat) == expected_ids(support.with_template(reference), [conversation("c")], True)
    assert len(chat["token_ids"][0]) == 9


def test_a_refused_template_costs_only_the_chat_signature(tmp_path, monkeypatch):
    saved = []
    monkeypatch.setattr(tf.saved_model, "save", lambda _, __, signatures: saved.extend(signatures))
    with pytest.warns(UserWarning, match="no chat signature.*Jinja cannot compile"):
        keras_bpe.export(support.small("{% for %}")[0].core, tmp_path / "saved")
    assert "tokenize" in saved and "chat" not in saved


def test_the_command_has_a_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out.startswith("keras-bpe ")


@pytest.mark.integration
@pytest.mark.parametrize("name", mostly_slow(real_tokenizers.NAMES, quick=["pythia"]))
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


@pytest.mark.integration
@pytest.mark.parametrize(
    ("export", "model_of"),
    [
        pytest.param(keras.Model.export, sequential, marks=pytest.mark.slow),
        (keras_bpe.export, Subclassed),
    ],
)
def test_an_exported_model(export, model_of, tmp_path):
    model = model_of(pairs.real("gpt2").with_special_tokens(sequence_length=16))
    model(tf.constant(TEXTS))
    export(model, str(tmp_path / "saved"))
    expected = pairs.reference_ids(real_tokenizers.reference("gpt2"), TEXTS)
    ids = run_export(tmp_path / "saved", "\n    print(saved.serve(text).numpy().tolist())")
    assert ids == [(row + [50256] * 16)[:16] for row in expected]


@pytest.mark.parametrize(
    "names",
    [
        {"assets"},
        {"notes.txt", "saved_model.pb"},
        {"assets.extra/notes.txt", "saved_model.pb"},
        {"assets.extra/tf_serving_warmup_requests", "saved_model.pb"},
    ],
)
def test_other_files_are_never_replaced(names, tmp_path):
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("mine")
    with pytest.raises(FileExistsError, match="would delete"):
        keras_bpe.export(pairs.real("gpt2"), tmp_path)
    assert all((tmp_path / name).read_text() == "mine" for name in names)


def test_a_failed_export_leaves_the_earlier_one(tmp_path):
    earlier = tmp_path / "saved" / "saved_model.pb"
    earlier.parent.mkdir()
    earlier.write_text("earlier")
    with pytest.raises(ValueError, match="built|called"):
        keras_bpe.export(keras.Sequential([keras.layers.Dense(1)]), earlier.parent)
    assert list(tmp_path.rglob("*")) == [earlier.parent, earlier]
    assert earlier.read_text() == "earlier"

"""The kernel as TensorFlow ops. The quick tests also run under the sanitizers."""

import base64
import ctypes
import json
import random
import subprocess
import sys
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import keras
import pytest
import tensorflow as tf

import keras_bpe
from keras_bpe import BytePairTokenizer
from tests.formats.mutations import mutate_bytes, mutate_json
from tests.support import corpora, engines, pairs, real_tokenizers
from tests.support.processes import run_python
from tests.support.random_text import hard_texts
from tests.support.variants import mostly_slow

DATA = Path(__file__).parents[2] / "data"
TEXTS = ["Good film!", "", "Dreadful,<|endoftext|> très 😀"] * 3
STRINGS = tf.TensorSpec([None], tf.string)


@pytest.fixture(autouse=True)
def kernel():
    engines.require_kernel()


@pytest.fixture
def expected():
    return pairs.reference_ids(real_tokenizers.reference("gpt2"), TEXTS)


def native(name="gpt2"):
    return BytePairTokenizer(real_tokenizers.core(name), engine="native")


def dataset():
    return tf.data.Dataset.from_tensor_slices(TEXTS).map(native())


def rows_of(dataset):
    return [ids.numpy().tolist() for ids in dataset]


def run_op(name, inputs, tokenizer, **flags):
    """As a graph from elsewhere would hold it."""
    value = tf.compat.v1.AttrValue
    attributes = {"tokenizer": value(s=tokenizer)} | {k: value(b=v) for k, v in flags.items()}
    with tf.Graph().as_default() as graph:
        op = graph.create_op(name, [tf.constant(*each) for each in inputs], attrs=attributes)
        with tf.compat.v1.Session(config=tf.compat.v1.ConfigProto()) as session:
            return [array.tolist() for array in session.run(op.outputs)]


@pytest.mark.parametrize("name", mostly_slow(real_tokenizers.NAMES, ["roberta", "llama2"]))
def test_ids_spans_and_text(name):
    layer, reference = native(name), real_tokenizers.shared_reference(name)
    texts = hard_texts(layer.special_tokens[:3], 300)
    expected = pairs.reference_ids(reference, texts)

    @tf.function
    def everything(texts, cut_ids):
        ids, starts, ends = layer.tokenize_with_offsets(texts)
        decoded = layer.detokenize(cut_ids, errors="replace")
        return layer(texts), ids, starts, ends, layer.count_tokens(texts), decoded

    cut = [row[:-1] for row in expected]
    with engines.only("native"):
        ids, again, starts, ends, counts, decoded = everything(texts_of(texts), ragged(cut))
    assert ids.to_list() == again.to_list() == expected
    assert counts.numpy().tolist() == list(map(len, expected))
    assert [text.decode() for text in decoded.numpy()] == reference.decode_batch(cut, False)
    spans = layer.core.encode_batch(
        texts, spans="bytes"
    )  # tests/core holds these to the reference.
    assert (starts.to_list(), ends.to_list()) == (spans.to_list("starts"), spans.to_list("ends"))


def texts_of(texts):
    return tf.constant(texts, tf.string)


def ragged(rows):
    return tf.ragged.constant(rows, tf.int32, ragged_rank=1)


def test_decoding_with_a_mask_and_unknown_ids():
    layer = native()
    decode = tf.function(lambda ids, **options: layer.detokenize(ids, **options))
    ids = tf.constant([[[15496, -1, 50256]], [[995, 10**6, 0]]])
    assert decode(ids, padding_mask=(ids >= 0) & (ids < 10**6)).numpy().tolist() == [
        [b"Hello<|endoftext|>"],
        [b" world!"],
    ]
    assert decode(ids[0, 0], skip_special_tokens=True, errors="replace").numpy() == b"Hello"
    with pytest.raises(tf.errors.InvalidArgumentError, match="id -1 is not in the vocabulary"):
        decode(ids)


def test_a_dataset_can_be_snapshotted_and_checkpointed(expected, tmp_path):
    for _ in range(2):
        assert rows_of(dataset().snapshot(str(tmp_path / "snapshot"))) == expected
    assert dataset().fingerprint() == dataset().fingerprint()
    iterator = iter(dataset())
    next(iterator), next(iterator)
    path = tf.train.Checkpoint(iterator=iterator).save(str(tmp_path / "checkpoint"))
    resumed = iter(dataset())
    tf.train.Checkpoint(iterator=resumed).restore(path)
    assert rows_of(resumed) == expected[2:]


@pytest.mark.integration
def test_a_data_service_whose_worker_has_imported_the_package(expected):
    service = tf.data.experimental.service
    dispatcher = service.DispatchServer()
    code = (
        "import sys, keras_bpe, tensorflow as tf; service = tf.data.experimental.service;"
        "service.WorkerServer(service.WorkerConfig(sys.argv[1])).join()"
    )
    address = dispatcher.target.removeprefix("grpc://")
    with subprocess.Popen([sys.executable, "-c", code, address]) as worker:
        try:
            served = dataset().apply(service.distribute("parallel_epochs", dispatcher.target))
            assert rows_of(served) == expected
        finally:
            worker.kill()


@pytest.mark.integration
@pytest.mark.parametrize(
    "imports",
    [
        "keras_bpe, tensorflow as tf",
        "tensorflow as tf, keras_bpe",
        "keras_bpe.tensors.arrays, tensorflow as tf",
    ],
)
def test_an_export_loads_in_a_new_process(imports, expected, tmp_path):
    keras.Sequential([keras.Input((), dtype="string"), native()]).export(str(tmp_path))
    code = f"""
        import json, sys, {imports}
        texts = tf.constant(json.loads(sys.argv[2]))
        print(json.dumps(tf.saved_model.load(sys.argv[1]).serve(texts).to_list()))
    """
    assert run_python(code, tmp_path, json.dumps(TEXTS)) == expected


@pytest.mark.integration
def test_python_may_exit_while_an_op_compiles(tmp_path):
    keras_bpe.export(native(), tmp_path, engine="native")
    code = """
        import sys, threading, time, keras_bpe, tensorflow as tf
        from keras_bpe.engines.native import registry

        def slowly(config, compile=registry.from_config):
            compiling.set()
            for _ in range(1000):
                time.sleep(0.001)
            return compile(config)

        compiling, registry.from_config = threading.Event(), slowly
        saved = tf.saved_model.load(sys.argv[1])
        texts = tf.data.Dataset.from_tensors(["a"])
        later = tf.data.Dataset.range(9).flat_map(lambda _: texts.map(saved.tokenize))
        first = tf.data.Dataset.from_tensors([[0]])
        iterator = iter(first.concatenate(later.map(lambda row: row["token_ids"])).prefetch(4))
        next(iterator)
        print(int(compiling.wait(30)))
    """
    assert run_python(code, tmp_path) == 1


def test_many_threads_at_once():
    layer, reference = native("roberta"), real_tokenizers.shared_reference("roberta")
    texts = corpora.documents("languages")[:80]
    expected = pairs.reference_ids(reference, texts)
    encode = tf.function(lambda texts: layer(texts), input_signature=[STRINGS])
    encode.get_concrete_function()
    with ThreadPoolExecutor(8) as pool:
        calls = [pool.submit(encode, tf.constant(texts[skipped:])) for skipped in range(16)]
    for skipped, call in enumerate(calls):
        assert call.result().to_list() == expected[skipped:]


@pytest.mark.skipif(sys.platform != "linux", reason="It calls the C library by its Linux name.")
def test_it_runs_while_python_holds_its_lock(tmp_path):
    """A call through `PyDLL` keeps the GIL, here until the pipeline has written its last batch."""
    layer, started = native(), threading.Event()
    go, done = str(tmp_path / "go"), str(tmp_path / "done")

    @tf.function
    def tokenize_until_told():
        tf.while_loop(lambda: tf.size(tf.io.matching_files(go)) == 0, lambda: (), ())
        with tf.control_dependencies([tf.io.matching_files(go)]):
            tf.io.write_file(done, tf.as_string(layer(tf.io.read_file(go))[0]))

    Path(go).write_text("Hello")
    tokenize_until_told()  # Making the op does need Python.
    Path(go).unlink(), Path(done).unlink()
    thread = threading.Thread(target=lambda: (started.set(), tokenize_until_told()))
    thread.start()
    started.wait()
    thread.join(0.5)
    wait = f"for n in $(seq 200); do test -s {done} && exit; sleep 0.1; done; exit 1"
    status = ctypes.PyDLL(None).system(f"printf Hello > {go}_; mv {go}_ {go}; {wait}".encode())
    thread.join()
    assert (status, Path(done).read_text()) == (0, "15496")


def sample():
    return json.loads((DATA / "stored_format_3.json").read_bytes())


def encode_with(config, texts, added_tokens=0):
    inputs = [(texts, tf.string), ([True] * added_tokens, tf.bool)]
    return run_op("KerasBpeEncode", inputs, json.dumps(config).encode(), spans=True)


def added_count(config):
    return len(json.loads(zlib.decompress(base64.b64decode(config["description"])))["added_tokens"])


def test_the_ops_of_saved_graphs_keep_their_signatures():
    config, text, ids, decoded = map(sample().get, ("config", "text", "ids", "decoded"))
    assert encode_with(config, [text], added_count(config))[:2] == [[0, len(ids)], ids]
    inputs = [(ids, tf.int64), ([0, len(ids)], tf.int64), ([True] * len(ids),)]
    flags = {"skips_special": False, "replaces": False}
    assert run_op("KerasBpeDecode", inputs, json.dumps(config).encode(), **flags) == [
        [decoded.encode()]
    ]


@pytest.mark.parametrize("tokenizer", [b"", b"\xff", b"[]", b'{"version": 3}'])
def test_a_description_that_is_none(tokenizer):
    with pytest.raises(tf.errors.InvalidArgumentError, match="tokenizer .*is damaged"):
        run_op("KerasBpeEncode", [(["a"],), ([True],)], tokenizer, spans=False)


def test_inputs_that_do_not_fit():
    config = sample()["config"]
    with pytest.raises(tf.errors.InvalidArgumentError, match="one value for each added token"):
        encode_with(config, ["a"], added_count(config) + 1)
    flags = {"skips_special": False, "replaces": False}
    for splits, wanted in ([], 2), ([0, 3], 2), ([-1, 2], 2), ([0, 9, 2], 2), ([0, 2], 1):
        inputs = [([5, 6], tf.int64), (splits, tf.int64), ([True] * wanted,)]
        with pytest.raises(tf.errors.InvalidArgumentError, match="do not fit the ids"):
            run_op("KerasBpeDecode", inputs, json.dumps(config).encode(), **flags)


@pytest.mark.parametrize("version", [1, 3])
def test_a_damaged_description_is_an_error_or_another_tokenizer(version, everything):
    saved = json.loads((DATA / f"stored_format_{version}.json").read_bytes())
    config, chance, outcomes = saved["config"], random.Random(0), set()
    parts = {
        key: zlib.decompress(base64.b64decode(config[key])) for key in ("description", "merges")
    }
    texts = [saved["text"], saved["text"].replace(" ", "") * 40, b"\xff"]
    for _ in range(1500 if everything else 40):
        damaged = {
            "description": json.dumps(
                mutate_json(json.loads(parts["description"]), chance)
            ).encode(),
            "merges": mutate_bytes(parts["merges"], chance),
        }
        for key, data in damaged.items():
            packed = base64.b64encode(zlib.compress(data)).decode()
            try:
                splits, ids, *_ = encode_with(config | {key: packed}, texts, added_count(config))
            except tf.errors.InvalidArgumentError:
                outcomes.add("refused")
            else:
                assert splits[-1] == len(ids)
                outcomes.add("ran")
    assert outcomes == {"refused", "ran"}

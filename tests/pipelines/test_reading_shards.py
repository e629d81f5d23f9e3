"""`Shards` and `read_shards`, and training from them."""

import json
import os
import pickle
import shutil
import zlib
from pathlib import Path

import pytest
import tensorflow as tf

from keras_bpe import BytePairTokenizer, Shards, pack, read_shards
from tests.support.packing import DOCUMENTS, as_lists, expected_rows, small
from tests.support.processes import run_python
from tests.support.shards import DATA, FORMATS, save_corpus, write

pytestmark = pytest.mark.usefixtures("small_batches_in_a_scratch_folder")

NUMBERS = [f"{number:03}" for number in range(47)]  # With the end token, each fills one row.
ROWS = expected_rows(NUMBERS, 4)


@pytest.fixture(params=FORMATS)
def folder(request, small_batches_in_a_scratch_folder):
    save_corpus(NUMBERS)
    return write("out", request.param, rows_per_shard=5)


def order_of(dataset):
    return list(map(ROWS.index, as_lists(dataset)))


@pytest.mark.parametrize("reader", [Shards, read_shards])
@pytest.mark.parametrize("sample", ["shards_v1", "shards_v2"])
def test_the_samples_are_read(reader, sample):
    assert as_lists(reader(DATA / sample, tokenizer=small()[0])) == expected_rows(DOCUMENTS, 16)


def test_shards_are_a_sequence_that_pickles(folder):
    rows = Shards(folder)
    assert as_lists([rows[-1], rows[5]]) == [ROWS[-1], ROWS[5]]
    again = pickle.loads(pickle.dumps(rows))
    os.chdir("..")
    assert as_lists(again) == ROWS and repr(again) == repr(rows)
    with pytest.raises(IndexError, match="no row 47 among 47"):
        rows[47]


def test_all_readers_give_the_same_types(folder):
    spec = pack(NUMBERS, small()[0], 4).element_spec
    assert read_shards(folder).element_spec == spec
    assert (
        tf.nest.map_structure(
            tf.TensorSpec.from_tensor, tf.nest.map_structure(tf.constant, Shards(folder)[0])
        )
        == spec
    )


def test_a_seed_repeats_the_shuffle_and_each_epoch_has_another(folder):
    first, again, other = (read_shards(folder, shuffle=True, seed=seed) for seed in (0, 0, 1))
    epochs = [order_of(first), order_of(first), order_of(other)]
    assert [order_of(again), order_of(again)] == epochs[:2]
    assert all(sorted(order) == list(range(47)) != order for order in epochs)
    assert len(set(map(tuple, epochs))) == 3


def test_hosts_get_disjoint_shares_of_all_rows(folder):
    hosts = [read_shards(folder, shard=(index, 3), shuffle=True) for index in range(3)]
    assert list(map(len, hosts)) == [15, 16, 16]
    assert sorted(row for host in hosts for row in order_of(host)) == list(range(47))
    equal = [read_shards(folder, shard=(index, 3), drop_remainder=True) for index in range(3)]
    assert list(map(order_of, equal)) == [list(range(at, at + 15)) for at in (0, 15, 30)]
    assert order_of(read_shards(folder, shard=(0, 50), shuffle=True)) == []


def test_a_host_reads_only_its_own_shards(folder):
    for path in Path(folder).glob("shard-00000[0-27-9]*"):
        path.write_bytes(bytes(path.stat().st_size))
    assert order_of(read_shards(folder, shard=(1, 3))) == list(range(15, 31))


@pytest.mark.optimized
def test_local_shards_go_to_a_service_on_stock_ops(folder):
    rows, service = read_shards(folder, shuffle=True), tf.data.experimental.service
    assert (
        b"PyFunc"
        not in tf.raw_ops.DatasetToGraphV2(
            input_dataset=tf.data.experimental.to_variant(rows)
        ).numpy()
    )
    dispatcher = service.DispatchServer()
    worker = service.WorkerServer(service.WorkerConfig(dispatcher.target.split("://")[1]))
    served = rows.apply(service.distribute("parallel_epochs", dispatcher.target))
    assert order_of(served) == order_of(read_shards(folder, shuffle=True))
    endless = read_shards(folder, shuffle=True, epochs=None)
    served = endless.apply(service.distribute(service.ShardingPolicy.DYNAMIC, dispatcher.target))
    count = int(rows.cardinality())
    both = order_of(served.take(2 * count))
    assert both[:count] != both[count:] and sorted(both[:count]) == sorted(both[count:])
    worker.stop()


@pytest.mark.parametrize("format", FORMATS)
def test_shards_are_read_from_an_address(format, tmp_path):
    save_corpus(DOCUMENTS)
    rows = read_shards(write(f"memory://{tmp_path.name}", format, 5))
    assert as_lists(rows) == expected_rows(DOCUMENTS, 5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shard": (2, 2)}, "index in shard is an integer from 0 to 1"),
        ({"shard": 1}, "a pair"),
        ({"seed": 1}, "shuffle is off"),
        ({"shard": (0, 50), "epochs": None}, "is empty"),
        ({"tokenizer": BytePairTokenizer({"a": 0}, [])}, "another vocabulary"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        read_shards(DATA / "shards_v1", **options)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 4}, "Upgrade keras_bpe"),
        ({"rows": 5}, "do not add up"),
        ({"format": "tfrecord"}, "not listed as shard-000000.tfrecord"),
    ],
)
def test_a_manifest_that_cannot_be_right_is_refused(change, message):
    path = Path(
        shutil.copytree(DATA / "shards_v2", "out", copy_function=shutil.copyfile), "manifest.json"
    )
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(ValueError, match=f"manifest.json: .*{message}"):
        Shards("out")


LOADERS = {
    "jax": "import grain; data = grain.MapDataset.source(Shards('out')).shuffle(0).batch(8)",
    "torch": "import torch; "
    "data = torch.utils.data.DataLoader(Shards('out'), 8, shuffle=True, num_workers=2)",
    "tensorflow": "data = keras_bpe.read_shards('out', shuffle=True, seed=0).batch(8)",
}


@pytest.mark.integration
@pytest.mark.parametrize("backend", LOADERS)
def test_a_model_trains_from_shards(backend):
    pytest.importorskip(backend)
    save_corpus(DOCUMENTS * 10)
    write("out", "npy", 8, 20)
    code = f"""
        import json, keras, keras_bpe
        from keras_bpe import Shards
        {LOADERS[backend]}
        row, _, _ = Shards("out")[0]
        x = {{name: keras.Input([8], dtype=values.dtype.name) for name, values in row.items()}}
        model = keras.Model(x, keras.layers.Embedding(261, 261)(x["token_ids"]))
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        model.compile(keras.optimizers.Adam(0.1), loss)
        print(json.dumps(model.fit(data, epochs=4, shuffle=False, verbose=0).history["loss"]))
    """
    losses = run_python(code, KERAS_BACKEND=backend)
    assert losses[-1] < losses[0] / 2


@pytest.mark.parametrize("sample", ["shards_v1", "shards_v2", "shards_v2_chat", "shards_v3"])
def test_every_version_gives_the_rows_and_the_order_that_0_2_gave(sample):
    """For version 3, those of the same corpus in version 2."""
    then = json.loads((DATA / "release_0_2" / "shards.json").read_bytes())
    rows = read_shards(DATA / sample, shuffle=True, seed=7, epochs=2)
    digests = [zlib.crc32(json.dumps(row, sort_keys=True).encode()) for row in as_lists(rows)]
    assert digests == then[sample.replace("v3", "v2")]


@pytest.mark.parametrize("sample", ["shards_v2", "shards_v3"])
def test_words_that_changed_places_are_refused(sample):
    folder = shutil.copytree(DATA / sample, "out", copy_function=shutil.copyfile)
    content = (path := Path(folder, "shard-000000.tokens.npy")).read_bytes()
    path.write_bytes(content[:-16] + content[-8:] + content[-16:-8])
    assert path.read_bytes() != content
    with pytest.raises(tf.errors.OpError, match="tokens.npy is damaged"):
        list(read_shards(folder))

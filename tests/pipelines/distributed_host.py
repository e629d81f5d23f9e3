"""One of the two hosts of `test_distributed.py`. It prints how often each row was trained on.

A row's first id is its own, and each step on that row adds 1 to the weight of that id.
"""

import json
import os
import sys

import keras
import numpy as np
import tensorflow as tf

import keras_bpe

HOSTS, BATCH_SIZE = 2, 8
folder, host, ports = sys.argv[1], int(sys.argv[2]), sys.argv[3:]
ROWS, IS_JAX = len(keras_bpe.Shards(f"{folder}/npy")), keras.backend.backend() == "jax"
OWN = {"shard": (host, HOSTS)}


def batches(format="npy", **options):
    rows = keras_bpe.read_shards(f"{folder}/{format}", **options)
    return rows.map(lambda x, labels, _: (x["token_ids"], labels)).batch(BATCH_SIZE, IS_JAX)


CALLS = {
    "plain": lambda: batches(),
    "shuffled": lambda: batches(shuffle=True),
    "tfrecord": lambda: batches("tfrecord", shuffle=True),
    "tfrecord, twice": lambda: batches("tfrecord", shuffle=True, epochs=2),
    "shard": lambda: batches(shuffle=True, **OWN),
    "shard, tfrecord": lambda: batches("tfrecord", **OWN),
}


class Pull(keras.losses.Loss):
    def call(self, _, predicted):
        return -predicted[:, 0]


def under_data_parallel():
    import jax

    def counts(data, epochs=1):
        ids = keras.Input((None,), dtype="int32")
        model = keras.Model(ids, keras.layers.Embedding(ROWS, 1, "zeros")(ids[:, 0]))
        model.compile(keras.optimizers.SGD(1.0), Pull(reduction="sum"))
        try:
            model.fit(data(), epochs=epochs, shuffle=False, verbose=0)
        except (ValueError, tf.errors.OpError) as error:
            assert not np.any(model.get_weights()[0]), "It was refused only after a step."
            return str(error)
        return model.get_weights()[0][:, 0].tolist()

    jax.distributed.initialize(f"localhost:{ports[0]}", HOSTS, host)
    found = {"before the distribution": counts(CALLS["shard"])}
    keras.distribution.set_distribution(keras.distribution.DataParallel())
    found |= {name: counts(call) for name, call in CALLS.items()}
    found["shuffled, twice"] = counts(CALLS["shuffled"], epochs=2)
    keras.distribution.set_distribution(keras.distribution.DataParallel(auto_shard_dataset=False))
    return found | {f"{name}, by hand": counts(CALLS[name]) for name in ("plain", "shard")}


def under_a_strategy():
    """Keras 3's `fit` does not run under this strategy, so the loop is our own."""
    cluster, task = {"worker": [f"localhost:{port}" for port in ports]}, {"type": "worker"}
    os.environ["TF_CONFIG"] = json.dumps({"cluster": cluster, "task": task | {"index": host}})
    strategy = tf.distribute.MultiWorkerMirroredStrategy()

    def counts(data, epochs=1):
        with strategy.scope():
            weights = tf.Variable(tf.zeros(ROWS), aggregation=tf.VariableAggregation.SUM)

        def step(ids, _):
            weights.assign_add(tf.reduce_sum(tf.one_hot(ids[:, 0], ROWS), 0))

        run = tf.function(lambda batch: strategy.run(step, batch))
        for _ in range(epochs):
            for batch in data:
                run(batch)
        return weights.numpy().tolist()

    distributed = strategy.experimental_distribute_dataset
    by_hand = strategy.distribute_datasets_from_function(lambda _: CALLS["shard"]())
    return {name: counts(distributed(call())) for name, call in CALLS.items()} | {
        "shuffled, twice": counts(distributed(CALLS["shuffled"]()), epochs=2),
        "shard, by hand": counts(by_hand),
    }


print(json.dumps(under_data_parallel() if IS_JAX else under_a_strategy()))

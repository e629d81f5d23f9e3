"""Shares the rows among hosts exactly once: by `shard`, or else by the distribution in use."""

from typing import Any

import keras
import tensorflow as tf

from keras_bpe.spec import checks


def share_of(rows: int, shard: Any, drop_remainder: bool) -> range:
    """One stretch of the rows, so that a host opens as few files as it can."""
    if shard is None:
        if drop_remainder:
            raise ValueError("drop_remainder evens out the shares of hosts. Give shard too.")
        return range(rows)
    if not isinstance(shard, tuple | list) or len(shard) != 2:
        raise TypeError(f"shard is a pair (index, count). Received: {shard!r:.60}")
    count = checks.integer("The count in shard", shard[1], 1)
    index = checks.integer("The index in shard", shard[0], 0, count - 1)
    if drop_remainder:
        rows -= rows % count
    return range(rows * index // count, rows * (index + 1) // count)


def shared_once(rows: tf.data.Dataset, hosts: int) -> tf.data.Dataset:
    """`hosts` is the count in `shard`, or 1.

    `tf.distribute` is told whether to share the rows out. Keras's own distribution cannot be told,
    so it must agree.
    """
    if keras.backend.backend() == "jax" and _jax_processes() > 1:
        _check_keras_distribution(hosts)
    policy, options = tf.data.experimental.AutoShardPolicy, tf.data.Options()
    options.experimental_distribute.auto_shard_policy = policy.OFF if hosts > 1 else policy.DATA
    return rows.with_options(options)


def _jax_processes() -> int:
    import jax

    return jax.process_count() if jax.distributed.is_initialized() else 1


def _check_keras_distribution(hosts: int) -> None:
    if (distribution := keras.distribution.distribution()) is None:
        raise ValueError(
            "Several processes train together, and Keras may yet share the rows out. So set its "
            "distribution first: DataParallel() to leave that to Keras, or with "
            "auto_shard_dataset=False to give shard yourself."
        )
    if distribution.auto_shard_dataset and hosts > 1:
        raise ValueError(
            "Keras's distribution shares a dataset out by itself, so with shard too, most rows "
            "would be left out. Leave out shard, or make it with auto_shard_dataset=False."
        )
    needed = min(distribution.num_model_replicas, _jax_processes())
    if not distribution.auto_shard_dataset and hosts != needed:
        raise ValueError(
            "Keras's distribution has auto_shard_dataset=False, so each host must read its own "
            f"rows. Give shard=(index, {needed}), or leave that option out."
        )

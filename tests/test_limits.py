"""Too much text is refused from its lengths, and nothing of ours takes a GPU's memory."""

import pytest
import tensorflow as tf

import keras_bpe
from tests.support import engines
from tests.support.packing import small
from tests.support.processes import ROOT, run_python

PEAK_MB = "resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024"


@pytest.mark.integration
def test_the_kernel_does_not_copy_a_text_that_is_too_long():
    engines.require_kernel()
    code = f"""
        import keras_bpe, pytest, resource
        before = {PEAK_MB}
        with pytest.raises(ValueError, match="over 2 GiB"):
            keras_bpe.Tokenizer({{"a": 0}}, []).encode(bytes(2**31 + 1))
        print({PEAK_MB} - before)
    """
    assert run_python(code) < 500


@pytest.mark.integration
def test_stock_ops_do_not_copy_a_batch_that_is_too_large():
    code = f"""
        import keras_bpe, pytest, resource, tensorflow as tf
        layer = keras_bpe.BytePairTokenizer({{"a": 0}}, [])
        traced = tf.function(layer, input_signature=[tf.TensorSpec([None], tf.string)])
        traced(["a"])
        texts = tf.fill([1025], "a" * 2**20)
        before = {PEAK_MB}
        with pytest.raises(tf.errors.InvalidArgumentError, match="Use smaller batches"):
            traced(texts)
        print({PEAK_MB} - before)
    """
    assert run_python(code) < 500


def test_the_ops_that_make_a_dataset_stay_on_the_cpu():
    """Here an op that is not pinned fails, since there is no such device."""
    tokenizer, shards = small()[0], ROOT / "tests" / "data" / "shards_v2"
    was_soft = tf.config.get_soft_device_placement()
    tf.config.set_soft_device_placement(False)
    try:
        with tf.device("/GPU:7"):
            with pytest.raises((RuntimeError, tf.errors.OpError), match="GPU:7"):
                tf.range(3) + 1
            datasets = (
                keras_bpe.pack(["a"], tokenizer, 4),
                keras_bpe.read_shards(shards, shuffle=True),
            )
    finally:
        tf.config.set_soft_device_placement(was_soft)
    assert all(list(dataset.take(1)) for dataset in datasets)

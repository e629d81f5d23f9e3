"""A stopped run goes on with the rows that an unbroken one gets."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from examples import resume_training as recipes
from keras_bpe import read_shards
from tests.support.packing import expected_rows
from tests.support.shards import FORMATS, save_corpus, write
from tests.support.variants import every, mostly_in_integration

pytestmark = pytest.mark.usefixtures("small_batches_in_a_scratch_folder")

NUMBERS = [f"{number:03}" for number in range(47)]  # With the end token, each fills one row.
FIRST_IDS = [x["token_ids"] for x, _, _ in expected_rows(NUMBERS, 4)]


def shards(format="npy"):
    save_corpus(NUMBERS)
    return write(format, format, rows_per_shard=5)


def order_of(rows):
    return [FIRST_IDS.index(x["token_ids"].numpy().tolist()) for x, _, _ in rows]


def test_the_order_follows_from_the_seed_and_the_epoch_in_either_format():
    options = {"shuffle": True, "seed": 3}
    whole = order_of(read_shards(folder := shards(), epochs=3, **options))
    epochs = [whole[at : at + 47] for at in (0, 47, 94)]
    assert all(sorted(one) == list(range(47)) for one in epochs) and len(set(map(str, epochs))) == 3
    assert order_of(read_shards(folder, **options).repeat(3)) == whole
    assert order_of(read_shards(shards("tfrecord"), epochs=None, **options).take(141)) == whole


@pytest.mark.parametrize("options", every(2, [{"shuffle": True, "shard": (1, 2)}, {}]))
def test_start_equals_skip(options):
    whole = order_of(read_shards(folder := shards(), epochs=3, **options))
    for start in 3, 20, 47, 69, 10**15:
        rows = read_shards(folder, epochs=3, start=start, **options)
        assert (order_of(rows), len(rows)) == (whole[start:], len(whole[start:]))
    assert len(order_of(read_shards(folder, epochs=None, start=10**15, **options).take(2))) == 2


@pytest.mark.parametrize("format", mostly_in_integration(FORMATS, ["npy"]))
def test_a_checkpointed_iterator_goes_on_through_later_epochs(format):
    folder = shards(format)

    def new_iterator():
        return iter(read_shards(folder, shuffle=True, seed=0).repeat(4))

    whole, first, saved = order_of(new_iterator()), new_iterator(), {}
    for done in range(1, 95):
        next(first)
        if done in (60, 94):
            saved[done] = tf.train.Checkpoint(rows=first).write(f"./at{done}")
    for done, path in saved.items():
        tf.train.Checkpoint(rows=(second := new_iterator())).read(path)
        assert order_of(second) == whole[done:]


class Killed(keras.callbacks.Callback):
    def on_epoch_begin(self, epoch, logs=None):
        self.epoch = epoch

    def on_train_batch_end(self, batch, logs=None):
        if (self.epoch, batch) == (1, 1):
            raise KeyboardInterrupt


@pytest.mark.integration
@pytest.mark.parametrize("host", [3, *(pytest.param(n, marks=pytest.mark.slow) for n in range(3))])
def test_fit_that_is_killed_in_its_second_epoch_ends_with_the_same_weights(host):
    folder = shards()

    def run(backup, *callbacks):
        keras.utils.set_random_seed(0)
        model = recipes.small_model(folder)
        optimizer = keras.optimizers.Adam(gradient_accumulation_steps=3)
        model.compile(optimizer, model.loss, steps_per_execution=2)
        recipes.fit(model, folder, backup, 3, 3, callbacks, host=host, hosts=4)
        return model.get_weights()

    with pytest.raises(KeyboardInterrupt):
        run("stopped", Killed())
    for resumed, unbroken in zip(run("stopped"), run("unbroken"), strict=True):
        np.testing.assert_array_equal(resumed, unbroken)


@pytest.mark.integration
@pytest.mark.parametrize("kind", ["torch", "transformers"])
def test_a_pytorch_loop_resumes_and_has_the_right_loss(kind):
    torch = pytest.importorskip("torch")
    import transformers

    folder, loss_of = shards(), getattr(recipes, f"{kind}_loss")

    def new_model():
        torch.manual_seed(0)
        sizes = {"n_embd": 8, "n_layer": 1, "n_head": 1, "bos_token_id": 0, "eos_token_id": 0}
        gpt2 = transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=261, **sizes))
        return torch.nn.Embedding(261, 261) if kind == "torch" else gpt2.eval()

    def losses(checkpoint, steps):
        optimizer = torch.optim.Adam((model := new_model()).parameters(), 0.1)
        return list(recipes.torch_loop(model, optimizer, loss_of, folder, checkpoint, steps))

    unbroken = losses("unbroken", 20)
    assert losses("stopped", 14) + losses("stopped", 20) == unbroken
    x, _, _ = next(recipes.batches(folder, 0).as_numpy_iterator())
    output = new_model()(ids := torch.tensor(x["token_ids"]).long())
    logits = getattr(output, "logits", output)[:, :-1].transpose(1, 2)
    assert unbroken[0] == pytest.approx(
        torch.nn.functional.cross_entropy(logits, ids[:, 1:]).item()
    )

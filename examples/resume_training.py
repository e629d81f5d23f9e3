"""Three ways to train from shards so that a stopped run goes on exactly where it was.

    keras-bpe pack openai-community/gpt2 'docs/*.md' --sequence-length 64 -o shards/
    python examples/resume_training.py shards/ backup/

Stop it, and run it again. Each recipe saves how many steps it has taken with the model, and starts
the rows there.
"""

import json
import sys
from pathlib import Path

import keras

import keras_bpe

BATCH_SIZE = 4


def batches(folder, steps_done, host=0, hosts=1):
    rows = keras_bpe.read_shards(
        folder,
        shuffle=True,
        shard=(host, hosts),
        drop_remainder=True,
        epochs=None,
        start=steps_done * BATCH_SIZE,
    )
    return rows.batch(BATCH_SIZE, drop_remainder=True)


def fit(model, folder, backup_folder, steps_per_epoch, epochs, callbacks=(), **share):
    """Keras backs up after each of its epochs, which here is any number of steps."""
    backup = keras.callbacks.BackupAndRestore(str(backup_folder))
    note = Path(backup_folder, "training_metadata.json")
    # Not the optimizer's count, which misses steps that accumulate gradients or overflow.
    epochs_done = json.loads(note.read_text())["epoch"] if note.exists() else 0
    # Keras would round an epoch up to whole executions, and the count of steps would be wrong.
    steps_per_epoch += -steps_per_epoch % model.steps_per_execution
    data = batches(folder, epochs_done * steps_per_epoch, **share)
    return model.fit(
        data,
        steps_per_epoch=steps_per_epoch,
        epochs=epochs,
        shuffle=False,
        callbacks=[backup, *callbacks],
        verbose=2,
    )


def torch_loop(model, optimizer, loss_of, folder, checkpoint, steps, **share):
    """Yields each step's loss. A real run would save less often."""
    import torch

    done, checkpoint = 0, Path(checkpoint)
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        done = saved["steps"]
    for x, labels, weights in batches(folder, done, **share).take(steps - done).as_numpy_iterator():
        x = {name: torch.tensor(values).long() for name, values in x.items()}
        loss = loss_of(model, x, torch.tensor(labels).long(), torch.tensor(weights))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        done += 1
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "steps": done}
        torch.save(state, draft := checkpoint.with_suffix(".draft"))
        draft.replace(checkpoint)
        yield loss.item()


def torch_loss(model, x, labels, weights):
    """For a model from ids to logits. The labels are shifted already."""
    import torch

    logits = model(x["token_ids"]).transpose(1, 2)
    losses = torch.nn.functional.cross_entropy(logits, labels, reduction="none")
    return (losses * weights).sum() / weights.sum()


def transformers_loss(model, x, labels, weights):
    """transformers shifts its `labels` itself, so it gets the ids, with -100 where none counts."""
    counts = weights.roll(1, dims=1) > 0
    targets = x["token_ids"].masked_fill(~counts, -100)
    inputs = {"input_ids": x["token_ids"], "position_ids": x["positions"], "use_cache": False}
    return model(**inputs, labels=targets).loss


def small_model(folder):
    x, _, _ = (shards := keras_bpe.Shards(folder))[0]
    size = shards.manifest["tokenizer"]["vocabulary_size"]
    inputs = {
        name: keras.Input(row.shape, dtype=row.dtype.name, name=name) for name, row in x.items()
    }
    vectors = keras.layers.Embedding(size, 8)(inputs["token_ids"])
    model = keras.Model(inputs, keras.layers.Dense(size)(vectors))
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    return model


if __name__ == "__main__":
    fit(small_model(sys.argv[1]), sys.argv[1], sys.argv[2], steps_per_epoch=20, epochs=5)

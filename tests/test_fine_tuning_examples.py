from importlib import import_module

import keras
import pytest

from tests.support import real_tokenizers


@pytest.mark.integration
@pytest.mark.parametrize("name", ["fine_tune_chat", "answer_questions", "tag_words"])
def test_the_loss_falls(name):
    real_tokenizers.folder("roberta")  # Skips where the hub cannot be reached.
    keras.utils.set_random_seed(0)
    losses = import_module(f"examples.{name}").main()
    assert losses[-1] < losses[0] / 2

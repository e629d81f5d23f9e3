"""What the layers share that are a shell around a `Tokenizer`, their `core`."""

from dataclasses import replace
from typing import Any

import keras

from keras_bpe.core import migration
from keras_bpe.core.options import OPTIONS, AllowedSpecial
from keras_bpe.core.setup import Setup
from keras_bpe.core.tokenizer import Tokenizer
from keras_bpe.core.vocabulary import setup_of
from keras_bpe.layers import callers
from keras_bpe.layers.padding import HOW_TO_KEEP_THE_MASK, PaddingRule
from keras_bpe.spec import checks


class Shell(keras.layers.Layer):
    """A layer whose options live in its core."""

    _core: Tokenizer
    _setup: Setup
    _frozen_since: str | None = None
    _promised: PaddingRule | None = None
    _is_trusted_to_pad: bool = False  # By the embedding of this layer, or of one that it replaces.
    _gives_single_texts: bool = False  # To a dataset, as ids of any length and without a mask.
    _stored_version: int | None = None  # That of the config which it was made from.

    @property
    def core(self) -> Tokenizer:
        """The `Tokenizer` with the layer's options."""
        return self._core

    def __setattr__(self, name: str, value: Any) -> None:
        if name in OPTIONS:
            self._assign_option(name, value)
        else:
            super().__setattr__(name, value)

    def load_own_variables(self, store: Any) -> None:
        """The tables follow from the config, so there is nothing to read."""

    def _take(self, core: Tokenizer) -> None:
        if self._promised and self._promised != PaddingRule.of(setup_of(core)):
            raise AttributeError(
                "A TokenEmbedding was made from this layer, and counts on its ids and its padding. "
                "Use layer.replace(...), and make a TokenEmbedding from that."
            )
        self._core, self._setup = core, setup_of(core)

    def _assign_option(self, name: str, value: Any) -> None:
        raise AttributeError(f"{name} is fixed when a {type(self).__name__} is made. Make another.")

    def _note_traced(self, ids: Any) -> None:
        """Whatever batches single texts will pad them, which a `TokenEmbedding` must know."""
        from keras_bpe.engines.tracing import is_in_a_dataset

        if ids.shape.as_list() != [None] or not is_in_a_dataset():
            return
        if self._is_trusted_to_pad:
            raise ValueError(
                "This dataset tokenizes one text at a time, so something else will pad the ids. "
                f"The layer's TokenEmbedding would read that as text. {HOW_TO_KEEP_THE_MASK}"
            )
        self._gives_single_texts = True

    def _recorded(self, allowed_special: AllowedSpecial | None) -> AllowedSpecial | None:
        """A call's `allowed_special`, in the form in which a model records it."""
        if not isinstance(allowed_special, str | None):
            allowed_special = checks.token_list("allowed_special", allowed_special)
        if allowed_special is None or self._stored_version is None or not callers.is_loading():
            return allowed_special
        return migration.allowance(allowed_special, self._stored_version, self._setup.spec)

    def _check_backend_takes_strings(self) -> None:
        """A stored model still opens, so that its layers and weights can be had."""
        if (backend := keras.backend.backend()) != "tensorflow" and not callers.is_loading():
            raise ValueError(
                f"On the {backend} backend a model cannot take strings, so it cannot hold a "
                f'{type(self).__name__}. Tokenize in the input pipeline, with padding="longest", '
                "and give the model the ids. Or use keras_bpe.DeviceTokenizer, which takes bytes."
            )


def freeze(layer: Shell, reason: str) -> None:
    """Makes assigning an option an error."""
    layer._frozen_since = reason  # noqa: SLF001


def promised_padding(layer: Shell) -> PaddingRule:
    """The layer keeps to it from then on."""
    rule = PaddingRule.of(setup_of(layer.core))
    if layer._gives_single_texts:  # noqa: SLF001
        rule = replace(rule, is_dense=False)
    layer._promised, layer._is_trusted_to_pad = rule, rule.is_dense  # noqa: SLF001
    return rule

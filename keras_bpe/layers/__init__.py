"""The Keras layers, each a thin shell around a `Tokenizer`, its `core`."""

# Keras's import ends by importing the layers, so it must not begin in the middle of one of them.
import keras  # noqa: F401

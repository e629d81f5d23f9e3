# Keras's import ends by importing the layers, which need this package's modules whole.
import keras  # noqa: F401

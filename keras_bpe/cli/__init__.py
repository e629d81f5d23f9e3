"""The `keras-bpe` command."""

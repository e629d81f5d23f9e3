"""What runs in a sandbox's process. It imports nothing else of keras_bpe, to start at once."""

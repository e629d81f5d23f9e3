"""Times keras_bpe beside its peers on real text: `python -m benchmarks --help`."""

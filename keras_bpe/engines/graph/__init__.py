"""The graph engine: stock TensorFlow ops, one file for each stage. See `engine.py`."""

"""The native engine: a small C++ kernel over the same tables and split rules. See `engine.py`."""

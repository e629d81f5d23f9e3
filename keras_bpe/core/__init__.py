"""`Tokenizer` and what it returns. It needs NumPy, and neither Keras nor TensorFlow."""

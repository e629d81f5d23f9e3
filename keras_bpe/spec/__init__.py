"""What a tokenizer is, in plain Python and NumPy: its description, meaning and tables."""

"""What a tokenizer is, without a framework: its description, meaning and tables."""

"""Jobs that use a tokenizer from end to end."""

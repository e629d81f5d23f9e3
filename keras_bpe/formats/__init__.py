"""Reads and writes tokenizers in the formats that models come with."""

"""Encodes conversations with a model's own Jinja template."""

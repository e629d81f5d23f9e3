"""Turns a model's Jinja chat template into the declarative form, or refuses it."""

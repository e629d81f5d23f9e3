"""Conversations to ids by a model's own template, and generated ids back to a message."""

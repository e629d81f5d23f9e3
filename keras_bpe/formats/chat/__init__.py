"""Renders a model's Jinja chat template in a sandbox, and derives its declarative form."""

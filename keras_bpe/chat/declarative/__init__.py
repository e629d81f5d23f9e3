"""A template as fixed text around messages, which a graph can write, and how it is derived."""

"""Learns, continues and prunes vocabularies, and carries their embeddings over."""

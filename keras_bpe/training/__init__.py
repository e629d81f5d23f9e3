"""Learns byte-level BPE: counts the pieces of a corpus, then merges pairs. Gives a Spec."""

"""Packed rows on disk: TFRecord shards and a manifest."""

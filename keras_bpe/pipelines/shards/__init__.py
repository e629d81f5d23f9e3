"""Packed rows on disk or in a bucket: shards, and a manifest that lists them."""

"""Runs a Spec on fixed-shape integer `keras.ops`, so that XLA compiles it for any device."""

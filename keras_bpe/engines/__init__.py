"""Engines run a Spec. They differ in speed and in where they run, never in ids."""

"""Keeps the default test run short."""

import pytest


def mostly_slow(values, quick):
    """Test parameters of which only those in `quick` run without `--everything`."""
    return [
        pytest.param(value, marks=() if value in quick else pytest.mark.slow) for value in values
    ]


def mostly_in_integration(values, quick):
    """Test parameters of which those outside `quick` run with `--integration`."""
    return [
        pytest.param(value, marks=() if value in quick else pytest.mark.integration)
        for value in values
    ]


def every(step, values):
    """Test parameters of which every second or third is quick. The others run in integration."""
    return mostly_in_integration(values, quick=values[::step])

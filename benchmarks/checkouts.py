"""What the benchmarks that compare this checkout with another have in common."""

import argparse
import sys
from pathlib import Path

HERE = Path(__file__).parents[1]


def roots_and_models(name, description, models):
    """From the command line: this checkout and the other one, and the models to time."""
    parser = argparse.ArgumentParser(prog=f"python -m benchmarks.{name}", description=description)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--models", nargs="+", default=models)
    options = parser.parse_args()
    return (HERE, options.checkout.resolve()), options.models


def command(root, code):
    """To run in `HERE`: the benchmarks come from there, and the package from `root`."""
    start = "import sys; sys.path.insert(0, sys.argv[1]); import keras_bpe; del sys.path[0]"
    return [sys.executable, "-c", f"{start}; {code}", root]

"""Times keras_bpe beside its peers on real text, and prints Markdown tables."""

import argparse

from benchmarks.race import WrongIds
from benchmarks.report import describe_machine
from benchmarks.sections import SECTIONS
from tests.support.downloads import Unavailable


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "sections", nargs="*", metavar="SECTION", help=f"{', '.join(SECTIONS)}; all by default"
    )
    parser.add_argument("--quick", action="store_true", help="tiny samples, to see that it runs")
    arguments = parser.parse_args()
    for name in arguments.sections:
        if name not in SECTIONS:
            parser.error(f"expected a section among {', '.join(SECTIONS)}, received {name!r}")

    print(describe_machine(), flush=True)
    if arguments.quick:
        print("\nA quick run: the samples are too small for the figures to mean anything.")
    for name in arguments.sections or SECTIONS:
        try:
            print(f"\n## {name.capitalize()}\n\n{SECTIONS[name](arguments.quick)}", flush=True)
        except (Unavailable, WrongIds) as error:
            raise SystemExit(f"{name}: {error}") from None


if __name__ == "__main__":
    main()

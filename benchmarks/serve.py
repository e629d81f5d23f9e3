"""The far end of a `Worker`'s pipe: makes an adapter, then answers calls until it is closed."""

import os
import pickle
import sys
from contextlib import suppress

from benchmarks.stopwatch import Stopwatch


def main():
    requests = sys.stdin.buffer
    # What a library prints must not end up among the answers.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def answer(value):
        pickle.dump(value, answers)
        answers.flush()

    stopwatch = Stopwatch(pickle.load(requests)())
    answer("ready")
    while requests.peek(1):
        method, arguments = pickle.load(requests)
        owner = stopwatch if hasattr(stopwatch, method) else stopwatch.adapter
        answer(getattr(owner, method)(*arguments))


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main()

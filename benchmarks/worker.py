"""A contestant in a process of its own, driven over a pipe."""

import os
import pickle
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from tests.support.environments import python_with

_ENVIRONMENT = {
    "CUDA_VISIBLE_DEVICES": "",
    "KERAS_BACKEND": "tensorflow",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TF_CPP_MIN_LOG_LEVEL": "3",
}


class Worker:
    """Has the methods of `stopwatch.Stopwatch` and of the adapter, and runs them remotely.

    It is confined to one core, the same for every worker, unless it gets `all_cores`.
    """

    def __init__(self, contestant, all_cores=False):
        self.contestant = contestant
        cores = sorted(os.sched_getaffinity(0))[0 if all_cores else -1 :]
        threads = {
            "RAYON_NUM_THREADS": str(len(cores)),
            "TOKENIZERS_PARALLELISM": str(all_cores).lower(),
        }
        self._process = subprocess.Popen(
            [python_with(contestant.clashes), "-m", "benchmarks.serve"],
            cwd=Path(__file__).parents[1],
            env=os.environ | _ENVIRONMENT | threads,
            preexec_fn=partial(os.sched_setaffinity, 0, cores),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def __enter__(self):
        # Waiting for the imports keeps them from competing with somebody else's timing.
        self._ask(self.contestant.adapter)
        return self

    def __exit__(self, *_):
        self._process.kill()
        with suppress(BrokenPipeError):
            self._process.communicate()

    def __getattr__(self, method):
        return partial(self._call, method)

    def _call(self, method, *arguments):
        return self._ask((method, arguments))

    def _ask(self, message):
        try:
            pickle.dump(message, self._process.stdin)
            self._process.stdin.flush()
            return pickle.load(self._process.stdout)
        except (BrokenPipeError, EOFError):
            status = self._process.wait()
            raise RuntimeError(f"{self.contestant.name} ended with status {status}") from None


@contextmanager
def workers(*contestants, all_cores=False):
    with ExitStack() as stack:
        yield [stack.enter_context(Worker(who, all_cores)) for who in contestants]

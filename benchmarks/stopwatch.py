"""Measures an adapter from inside its process, so that the pipe is never timed."""

import ctypes
import re
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import NamedTuple


class Run(NamedTuple):
    texts: list[str]
    ids: list[list[int]]
    seconds: float

    @property
    def megabytes_per_second(self):
        return sum(len(text.encode()) for text in self.texts) / self.seconds / 1e6


class Stopwatch:
    def __init__(self, adapter):
        self.adapter = adapter

    def time_load(self, path):
        start = perf_counter()
        self.adapter.load(path)
        return perf_counter() - start

    def warm_up(self, texts):
        self.adapter.encode(texts)

    def time_batch(self, texts):
        start = perf_counter()
        encoded = self.adapter.encode(texts)
        seconds = perf_counter() - start
        return Run(texts, self.adapter.to_lists(encoded), seconds)

    def speed_on(self, texts):
        """MB/s, for more text than is worth sending the ids of."""
        start = perf_counter()
        encoded = self.adapter.encode(texts)
        seconds = perf_counter() - start
        del encoded  # Only now, as a user would keep it.
        return Run(texts, [], seconds).megabytes_per_second

    def time_singly(self, texts):
        """Makes one call for each text. The run's time is that of the median call."""
        runs = [self.time_batch([text]) for text in texts]
        return Run(texts, [run.ids[0] for run in runs], median(run.seconds for run in runs))

    def time_and_weigh(self, texts):
        """Returns the seconds that a batch takes and the megabytes that it adds at its peak."""
        return self.weigh(self.adapter.encode, texts)

    def time_training(self, size):
        """Likewise for training a vocabulary."""
        return self.weigh(self.adapter.train, size)

    def weigh(self, work, argument):
        before = self.reset_peak_memory()
        start = perf_counter()
        work(argument)
        return perf_counter() - start, self.peak_memory() - before

    def reset_peak_memory(self):
        """Returns the megabytes resident now. Needs Linux and glibc."""
        # Freed memory that the allocator keeps would hide the next peak.
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
        return self.peak_memory()

    def peak_memory(self):
        status = Path("/proc/self/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024 / 1e6

"""Times workers in turn, batch by batch, so that a machine's changing speed hits all alike."""

import math
from dataclasses import dataclass
from statistics import median

from benchmarks.contestants import Contestant
from benchmarks.stopwatch import Run


class WrongIds(Exception):
    """keras_bpe disagrees with the reference, so its speed is of no interest."""


@dataclass(frozen=True)
class Result:
    contestant: Contestant
    runs: list[Run]

    @property
    def seconds(self):
        return median(run.seconds for run in self.runs)

    @property
    def megabytes_per_second(self):
        return median(run.megabytes_per_second for run in self.runs)

    def speed_over(self, other):
        """How many times as fast as `other` this was: the median of the batches' ratios."""
        pairs = zip(self.runs, other.runs, strict=True)
        return median(a.megabytes_per_second / b.megabytes_per_second for a, b in pairs)

    def check_ids(self, reference):
        """Says in words whether the ids are the reference's. Wrong ids of ours raise."""
        wrong = [
            text
            for run, expected in zip(self.runs, reference.runs, strict=True)
            for text, ids, right in zip(run.texts, run.ids, expected.ids, strict=False)
            if ids != right
        ]
        total = sum(len(run.texts) for run in self.runs)
        verdict = f"{len(wrong)} of {total} differ" if wrong else "same"
        if wrong and self.contestant.is_ours:
            raise WrongIds(
                f"the ids of {verdict} from those of {reference.contestant.name}; "
                f"the first such text begins {wrong[0][:80]!r}"
            )
        return verdict


def race(workers, batches, *, singly=False, keep_first=False):
    """Returns a `Result` for each worker. The first batch only warms them up, by default."""
    runs = {worker: [] for worker in workers}
    for number, batch in enumerate(batches):
        # Whoever follows a heavy neighbour finds cold caches, so the order alternates.
        for worker in reversed(workers) if number % 2 else workers:
            if singly:
                run = worker.time_singly(batch)
            else:
                run = worker.time_batch(batch[: math.ceil(len(batch) * worker.contestant.share)])
            runs[worker].append(run)
    return [Result(worker.contestant, runs[worker][0 if keep_first else 1 :]) for worker in workers]

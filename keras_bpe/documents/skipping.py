"""What becomes of a bad record: an error that says where it is, or an entry in the job's report."""

import warnings
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

OnError = Literal["raise", "skip"]

HOW_TO_SKIP = 'To leave out what cannot be read, give on_error="skip" (--on-error skip).'
_PLACES_KEPT = 3


class BadRecord(ValueError):
    """A fault of one record or one text file, which costs no other.

    Attributes:
        reason: The kind of fault, in a few words that hold none of the data.
    """

    def __init__(self, reason: str, problem: str) -> None:
        super().__init__(reason, problem)
        self.reason, self.problem = reason, problem

    def __str__(self) -> str:
        return self.problem


@dataclass
class Skipped:
    """For each reason, the `"count"` of what was left out, and the `"first"` few places."""

    by_reason: dict[str, dict[str, Any]] = field(default_factory=dict)

    def add(self, reason: str, places: list[str], count: int = 1) -> None:
        entry = self.by_reason.setdefault(reason, {"count": 0, "first": []})
        entry["count"] += count
        entry["first"] += places[: _PLACES_KEPT - len(entry["first"])]

    def __add__(self, later: "Skipped") -> "Skipped":
        both = Skipped()
        for reason, entry in (*self.by_reason.items(), *later.by_reason.items()):
            both.add(reason, entry["first"], entry["count"])
        return both

    def __len__(self) -> int:
        return sum(entry["count"] for entry in self.by_reason.values())

    def __str__(self) -> str:
        reasons = (
            f"  {reason}: {entry['count']:,}, first at {'; '.join(entry['first'])}"
            for reason, entry in self.by_reason.items()
        )
        return "\n".join([f"Records or files skipped: {len(self):,}", *reasons]) if self else ""

    def report(self, is_anything_left: bool) -> None:
        """At the end of a job that has no manifest."""
        if self and not is_anything_left:
            raise ValueError(f"Nothing of the corpus can be read. {self}")
        if self:
            warnings.warn(str(self), stacklevel=2)


class Located(bytes):
    """A document that is checked only later, and so keeps the `place` where it was found."""

    place: str


class Origin(NamedTuple):
    """The file or the collection that is being read.

    Attributes:
        name: `None` if there is none, as for a list.
        skipped: `None` if nothing is to be skipped.
    """

    name: str | None
    skipped: Skipped | None

    def reject(self, place: str | None, error: BadRecord, kind: type = ValueError) -> None:
        """`place` is such as `"line 3"`, or `None` for the whole file."""
        if self.skipped is None:
            raise kind(f"{error} {HOW_TO_SKIP}") from None
        self.skipped.add(error.reason, [self._in_full(place)])

    def located(self, place: str, document: bytes) -> Located:
        located = Located(document)
        located.place = self._in_full(place)
        return located

    def _in_full(self, place: str | None) -> str:
        return ", ".join(filter(None, (self.name, place))) or "the input"

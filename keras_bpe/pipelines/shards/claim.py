"""Keeps a folder to one job, with no lock and no rename, which a bucket does not have.

A job writes a file whose name is its own, and then looks for those of others. Of two that start
together, at least the later one sees the other, and gives way.
"""

import hashlib
from fnmatch import filter as matching
from typing import Any

from keras_bpe.pipelines.shards import manifest
from keras_bpe.pipelines.shards.store import Store
from keras_bpe.plumbing.atomic import DRAFT_PREFIX
from keras_bpe.plumbing.json_values import parse_object

_CLAIMS = "job-????????????????.json"


class Claim:
    def __init__(self, store: Store, job: dict[str, Any]) -> None:
        self._store, self._job = store, job
        self._content = manifest.as_json(job)
        self._name = f"job-{hashlib.sha256(self._content).hexdigest()[:16]}.json"

    def check(self) -> dict[str, Any] | None:
        """Refuses a folder that is not this job's. Returns the manifest, if there is one."""
        names = self._store.sizes()
        for other in set(matching(names, _CLAIMS)) - {self._name}:
            raise self._refusal(self._saved(other))
        if manifest.NAME in names:
            try:
                finished = manifest.read(self._store)
            except ValueError as error:
                if self._name not in names:  # Or else this job was killed while writing it.
                    raise ValueError(f"{error} Or else pack into a new folder.") from None
                return None
            if any(finished.get(key) != value for key, value in self._job.items()):
                raise self._refusal(finished)
            return finished
        if self._name not in names and not all(name.startswith(DRAFT_PREFIX) for name in names):
            raise FileExistsError(f"{self._store} holds other files. Name a new or empty folder.")
        return None

    def take(self) -> None:
        self._store.write(self._name, self._content)
        try:
            self.check()
        except FileExistsError:
            self.give_up()
            raise

    def give_up(self) -> None:
        self._store.remove(self._store.sizes().keys() & {self._name})

    def _saved(self, name: str) -> dict[str, Any]:
        try:
            return parse_object(self._store.read(name))
        except (ValueError, FileNotFoundError):  # Its job is writing or removing it right now.
            return {}

    def _refusal(self, saved: dict[str, Any]) -> FileExistsError:
        changed = ", ".join(key for key in self._job if saved and saved.get(key) != self._job[key])
        return FileExistsError(
            f"{self._store} belongs to another job{changed and ', which differs in: '}{changed}. "
            "Shards are kept only for the same files, unchanged and read the same way. Name a new "
            "folder, or delete this one if that job is not running."
        )

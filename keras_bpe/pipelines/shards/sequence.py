"""Shards as a sequence of rows, without a framework."""

import operator
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import accumulate
from typing import Any, SupportsIndex

import numpy as np

from keras_bpe.core.packing import for_fit
from keras_bpe.core.tokenizer import core_of
from keras_bpe.pipelines.shards import manifest
from keras_bpe.pipelines.shards.store import Changed, Content, LocalStore, Store
from keras_bpe.plumbing.addresses import PathLike

Row = tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]

MEND = "Copy it again, or run `keras-bpe pack` again, which mends a folder of this release."
_LOCAL_SHARDS = 1024  # Of each, only where its documents or records start is kept.
_FETCHED_SHARDS = 8


class Shards(Sequence[Row]):
    """What `keras-bpe pack` wrote, as `(x, labels, sample_weight)` rows of NumPy arrays.

    A row is read and made when it is asked for. Threads can share it, and
    it can be pickled, so it is a source for Grain and a dataset for PyTorch's `DataLoader`.

    Args:
        folder: Holds the shards and their manifest. From an address, shards are fetched whole, and
            the last eight are kept.
        tokenizer: If given, shards that were packed with another vocabulary are refused.
        verify: Compares each shard with its checksum when it is first used, which reads all of it.

    Attributes:
        manifest: The content of manifest.json.
    """

    def __init__(self, folder: PathLike, *, tokenizer: Any = None, verify: bool = True) -> None:
        self._store, self._verify = Store.at(folder), verify
        self.manifest = manifest.read(self._store)
        self._packing = manifest.packing_of(self.manifest)
        entries, sizes = self.manifest["shards"], self._store.sizes()
        for file in (file for entry in entries for file in manifest.files_of(entry)):
            if sizes.get(file["name"]) != file["bytes"]:
                path = self._store.path(file["name"])
                raise ValueError(f"{path} is missing or has the wrong size. {MEND}")
        packed_with = self.manifest["tokenizer"]["vocabulary"]
        if tokenizer is not None and manifest.vocabulary_digest(core_of(tokenizer)) != packed_with:
            raise ValueError(f"{folder} was packed with another vocabulary than this tokenizer's.")
        self._first_rows = [0, *accumulate(entry["rows"] for entry in entries)]
        self._verified: set[int] = set()
        self._keep_decoders()

    def __len__(self) -> int:
        return self._first_rows[-1]

    def __getitem__(self, index: SupportsIndex) -> Row:  # type: ignore[override]
        if not isinstance(index, SupportsIndex):
            raise TypeError(f"Shards are indexed by the number of a row. Received: {index!r:.60}")
        if not -len(self) <= (row := operator.index(index)) < len(self):
            raise IndexError(f"There is no row {row} among {len(self)}.")
        row %= len(self)
        shard = bisect_right(self._first_rows, row) - 1
        try:
            return self._row(shard, row - self._first_rows[shard])
        except Changed:  # It may have been copied over with the same bytes.
            self._decoder.cache_clear()
            self._verified.clear()
            return self._row(shard, row - self._first_rows[shard])

    def __repr__(self) -> str:
        """Grain compares this when it restores a checkpoint."""
        return f"Shards({self._store.location!r})"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_decoder"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._keep_decoders()

    def _keep_decoders(self) -> None:
        kept = _LOCAL_SHARDS if isinstance(self._store, LocalStore) else _FETCHED_SHARDS
        self._decoder = lru_cache(kept)(self._new_decoder)

    def _row(self, shard: int, index: int) -> Row:
        decoder = self._decoder(shard)
        with _damage_named(self._store, self.manifest["shards"][shard]):
            return for_fit(decoder.row(index))

    def _new_decoder(self, shard: int) -> Any:
        entry, format = self.manifest["shards"][shard], manifest.FORMATS[self.manifest["format"]]
        contents = checked_contents(
            self._store, entry, self._verify and shard not in self._verified
        )
        self._verified.add(shard)
        with _damage_named(self._store, entry):
            decoder = format.Decoder(contents, entry, self._packing)
            if decoder.rows != entry["rows"]:
                raise ValueError("It has another number of rows than the manifest says.")
        return decoder


def checked_contents(store: Store, entry: manifest.Entry, verify: bool = True) -> list[Content]:
    contents = []
    for file in manifest.files_of(entry):
        contents.append(content := store.view(file["name"]))
        with _damage_named(store, file):
            if verify and not manifest.is_intact(file, content):
                raise ValueError("It does not match its checksum.")
    return contents


@contextmanager
def _damage_named(store: Store, file: dict[str, Any]) -> Iterator[None]:
    try:
        yield
    except Changed:
        raise
    except ValueError as error:
        raise ValueError(f"{store.path(file['name'])} is damaged. {error} {MEND}") from None

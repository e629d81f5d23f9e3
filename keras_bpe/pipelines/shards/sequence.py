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
from keras_bpe.formats.files import PathLike
from keras_bpe.pipelines.shards import manifest
from keras_bpe.pipelines.shards.store import LocalStore, Store

Row = tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]

MEND = "Copy it again, or run `keras-bpe pack` again, which mends a folder of version 2."
_MAPPED_SHARDS = 64  # Each holds two file descriptors.
_FETCHED_SHARDS = 8


class Shards(Sequence[Row]):
    """What `keras-bpe pack` wrote, as `(x, labels, sample_weight)` rows of NumPy arrays.

    The files are memory-mapped, and a row is made when it is asked for. Threads can share it, and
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
        self._verified: set[str] = set()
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
        decoder = self._decoder(shard)
        with self._damage_named(self.manifest["shards"][shard]["name"]):
            return for_fit(decoder.row(row - self._first_rows[shard]))

    def __repr__(self) -> str:
        """Grain compares this when it restores a checkpoint."""
        return f"Shards({self._store.location!r})"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_decoder"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._keep_decoders()

    def _keep_decoders(self) -> None:
        kept = _MAPPED_SHARDS if isinstance(self._store, LocalStore) else _FETCHED_SHARDS
        self._decoder = lru_cache(kept)(self._new_decoder)

    def _new_decoder(self, shard: int) -> Any:
        entry = self.manifest["shards"][shard]
        format, contents = manifest.FORMATS[self.manifest["format"]], []
        for file in manifest.files_of(entry):
            contents.append(content := self._store.read(name := file["name"]))
            if self._verify and name not in self._verified:
                with self._damage_named(name):
                    if not manifest.is_intact(file, content):
                        raise ValueError("It does not match its checksum.")
                self._verified.add(name)
        with self._damage_named(entry["name"]):
            decoder = format.Decoder(contents, entry, self._packing)
            if decoder.rows != entry["rows"]:
                raise ValueError("It has another number of rows than the manifest says.")
        return decoder

    @contextmanager
    def _damage_named(self, name: str) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise ValueError(f"{self._store.path(name)} is damaged. {error} {MEND}") from None

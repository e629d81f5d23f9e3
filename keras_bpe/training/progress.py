"""Counts and learns with progress bars, which `progress=None` shows only on a terminal."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tqdm import tqdm

from keras_bpe.training.report import Trained
from keras_bpe.training.trainer import Trainer


def watched(documents: Iterable[bytes], progress: bool | None) -> Iterator[bytes]:
    with _bar("Counting", progress, unit="B", unit_scale=True) as bar:
        for document in documents:
            yield document
            bar.update(len(document))


def learn(trainer: Trainer, counts: Mapping[bytes, int], progress: bool | None) -> Trained:
    with _bar("Merging", progress, unit=" merges", total=trainer.merge_count) as bar:
        return trainer.learn(counts, on_merge=bar.update)


def _bar(title: str, progress: bool | None, **settings: Any) -> tqdm:
    return tqdm(desc=title, disable=None if progress is None else not progress, **settings)

"""Counts how often a corpus uses each token, in memory that does not grow with the corpus."""

from collections.abc import Iterable, Mapping

import numpy as np

from keras_bpe.documents.batches import batches
from keras_bpe.engines.choice import Engines
from keras_bpe.spec.description import Spec
from keras_bpe.training.symbols import StartEncoder

SAMPLE_BYTES = 2**23


class Usage:
    """What a corpus needs of a tokenizer.

    Attributes:
        counts: For each id. A text that spells a control token counts with it, and as text too.
    """

    def __init__(self, engines: Engines) -> None:
        self._engines, self._spec = engines, engines.tables.spec
        self.counts = np.zeros(len(self._spec.tokens), np.int64)
        self._is_control = np.zeros(len(self.counts), bool)
        self._is_control[list(self._spec.control_ids.values())] = True
        self._pieces: Mapping[bytes, int] = {}
        self._sample: list[bytes] = []  # The start of every `_stride`th document.
        self._stride, self._documents, self._bytes, self._sampled_bytes = 1, 0, 0, 0

    def add(self, documents: Iterable[bytes]) -> None:
        for batch in batches(documents):
            rows = self._engines.ids(batch)
            np.add.at(self.counts, rows.values, 1)
            if len(spelling := np.flatnonzero(rows.any(self._is_control[rows.values]))):
                as_text = self._engines.ids([batch[row] for row in spelling], allowed=())
                np.add.at(self.counts, as_text.values, 1)
            for document in batch:
                self._offer(document)

    def add_pieces(self, counts: Mapping[bytes, int]) -> None:
        rows, self._pieces = StartEncoder(self._spec)(counts), counts
        np.add.at(self.counts, rows.values, np.repeat(list(counts.values()), rows.lengths))

    def cost_of(self, other: Spec) -> tuple[int, int, str]:
        """The tokens that this tokenizer and another give, and for what text."""
        before, after = map(self._token_count, (self._engines, Engines(other)))
        if self._sampled_bytes == self._bytes:
            return before, after, "the corpus"
        return before, after, f"{self._sampled_bytes:,} of the corpus's {self._bytes:,} bytes"

    def _token_count(self, engines: Engines) -> int:
        if self._pieces:
            rows = StartEncoder(engines.tables.spec)(self._pieces)
            return int(rows.lengths @ list(self._pieces.values()))
        return sum(len(engines.ids(batch).values) for batch in batches(self._sample))

    def _offer(self, document: bytes) -> None:
        """A corpus may be read only once, so an even sample of it is kept for `cost_of`."""
        if self._documents % self._stride == 0:
            self._sample.append(document[:SAMPLE_BYTES])
            self._sampled_bytes += len(self._sample[-1])
        self._documents, self._bytes = self._documents + 1, self._bytes + len(document)
        while self._sampled_bytes > SAMPLE_BYTES:
            self._sample, self._stride = self._sample[::2], 2 * self._stride
            self._sampled_bytes = sum(map(len, self._sample))

"""Hands a Spec's tables to the kernel, and calls it. No TensorFlow is involved."""

import os
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from keras_bpe.engines.native import library, plan, program
from keras_bpe.spec import plain, steps
from keras_bpe.spec.characters import WHITESPACE, normalization_sets, word_characters
from keras_bpe.spec.layout import TEXT_ALONE, Layout
from keras_bpe.spec.tables import Tables

_MOST_THREADS = 1024
_MOST_SEEDS = 2**16


class NativeEngine:
    """Raises `ImportError` where the kernel is not built, and `ValueError` if it lacks a step.

    `allowed` is a mask of the added tokens that may match.
    """

    def __init__(self, tables: Tables) -> None:
        self._kernel = library.kernel()
        self._plan = plan.plan(tables.spec)
        self._tables = tables

    @classmethod
    def if_possible(cls, tables: Tables) -> "NativeEngine | None":
        try:
            return cls(tables)
        except (ImportError, ValueError):
            return None

    def build(self) -> None:
        """Compiles the tables now, and not in the first call."""
        _ = self._encoder

    def encode(
        self,
        texts: Iterable[str | bytes],
        allowed: np.ndarray,
        layout: Layout = TEXT_ALONE,
        threads: int | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the ids of all texts, and where each row starts and the last ends. No padding."""
        at = layout.slots.index("A")
        room = sys.maxsize if layout.length is None else layout.length - len(layout.fixed_ids)
        keep_end = layout.truncation_side == "left"
        frame = self._kernel.Frame(layout.slots[:at], layout.slots[at + 1 :], room, keep_end)
        threads = min(threads or _usable_cores(), _MOST_THREADS)
        return self._encoder.encode(tuple(texts), allowed, frame, threads)

    def count(self, batches: Iterable[Sequence[bytes]], allowed: np.ndarray) -> Counter[bytes]:
        """Counts the pieces of a byte-level tokenizer."""
        counts: Counter[bytes] = Counter()
        self._pretokenizer.count(batches, allowed, counts)
        return counts

    @cached_property
    def _pretokenizer(self) -> Any:
        kernel = self._kernel
        split = program.record(self._plan.rules, self._plan.space_mark)
        return kernel.Pretokenizer(
            list(map(self._step, self._plan.rewrites)),
            split.symbols,
            list(map(kernel.SymbolSet, split.sets)),
            [
                kernel.Instruction(kernel.Operation[name], *rest)
                for name, *rest in split.instructions
            ],
            split.result,
        )

    @cached_property
    def _encoder(self) -> Any:
        kernel, tables = self._kernel, self._tables
        left, right, result, rank = tables.spec.model.merges
        data, offsets = tables.token_bytes
        whole = tables.whole_piece_ids
        unreachable = whole[~tables.spec.model.reachable[whole]]
        # The lowest ids are the most frequent tokens. A piece with its spaces is spelled otherwise.
        seeds = whole[: 0 if self._plan.space_mark else _MOST_SEEDS]
        return kernel.Encoder(
            self._pretokenizer,
            self._alphabet(),
            kernel.Merges(left, right, result, np.unique(rank, return_inverse=True)[1]),
            kernel.Tokens(data.tobytes(), offsets, seeds),
            kernel.Tokens(data.tobytes(), offsets, unreachable),
            tables.joinable,
            self._plan.space_mark,
        )

    def _alphabet(self) -> Any:
        model = self._tables.spec.model
        points, ids = self._tables.characters
        character_ids = np.full(points.max(initial=0) + 1, -1, np.int32)
        character_ids[points] = ids
        unknown_id = -1 if model.unknown_id is None else model.unknown_id
        return self._kernel.Alphabet(
            model.byte_level, self._tables.byte_ids, character_ids, unknown_id, model.fuse_unknown
        )

    def _step(self, rewrite: plan.Rewrite) -> Any:
        kernel, spec = self._kernel, self._tables.spec
        match rewrite:
            case plan.FindTokens(normalized):
                trie = self._tables.trie(normalized)
                tokens = [
                    kernel.AddedToken(token.id, token.lstrip, token.rstrip, token.single_word)
                    for token in spec.added_tokens
                ]
                sets = WHITESPACE.edges, word_characters().edges
                return kernel.TokenFinder(trie.edges, trie.tokens, tokens, *sets)
            case plan.Prefix(text, unless, rows_only):
                return kernel.Prefix(text, unless, rows_only)
            case plan.Replace(old, content):
                return kernel.Replace(old, content)
            case steps.UnicodeForm(form):
                changing, leaning = normalization_sets(form)
                return kernel.Normalize((changing | leaning).edges, partial(_normalize, rewrite))


def _normalize(step: steps.UnicodeForm, data: bytes) -> bytes:
    text = data.decode("utf-8", "surrogateescape")
    return plain.normalize(text, [step]).encode("utf-8", "surrogateescape")


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1

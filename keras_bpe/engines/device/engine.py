"""The way of a batch of bytes through the device engine."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import keras
import numpy as np

from keras_bpe.engines.device import utf8
from keras_bpe.engines.device.arrays import Tensor
from keras_bpe.engines.device.backends import as_one_step
from keras_bpe.engines.device.characters import Characters, Collector, tabulate
from keras_bpe.engines.device.host import HostSteps
from keras_bpe.engines.device.lookups import PointTable
from keras_bpe.engines.device.matching import Matcher
from keras_bpe.engines.device.merge import Merger
from keras_bpe.engines.device.placeholders import FinderTables, TokenFinder
from keras_bpe.engines.device.rewrite import lowercase_table, replaced_by, rewrite
from keras_bpe.engines.device.rows import lay_out
from keras_bpe.engines.device.split import note_needs, split
from keras_bpe.engines.device.symbols import Symbols, SymbolTables
from keras_bpe.engines.device.text import Text
from keras_bpe.engines.device.windows import in_windows
from keras_bpe.spec import steps
from keras_bpe.spec.layout import Layout
from keras_bpe.spec.stages import FindTokens, stages_of
from keras_bpe.spec.tables import Tables


class Encoded(NamedTuple):
    token_ids: Tensor
    padding_mask: Tensor
    truncated: Tensor
    merge_rounds: Tensor


class _Tables(NamedTuple):
    classes: PointTable
    lowercase: PointTable
    matchers: tuple[Matcher, ...]
    finders: tuple[FinderTables, ...]
    symbols: SymbolTables
    merger: Merger


class DeviceEngine:
    """Holds no tensor. The tables are arguments, so no compiled program has them as constants.

    Attributes:
        host_steps: What must be done to a row's bytes beforehand.
        vectors: All the tables, as int32 NumPy arrays.
        encode: Takes `vectors` as tensors, what `allowed_vector` gave, the bytes and the lengths.
    """

    def __init__(self, tables: Tables, layout: Layout) -> None:
        self._spec, self._layout = tables.spec, layout
        self.host_steps = HostSteps(self._spec, layout.truncation_side)
        on_device = self._spec.normalizers[len(self.host_steps.steps) :]
        self._stages = stages_of(replace(self._spec, normalizers=on_device))
        self._finders = (
            TokenFinder(self._spec, normalized=False, brackets=self.host_steps.brackets),
            TokenFinder(self._spec, normalized=True),
        )
        self._symbols = Symbols(tables)
        collector = Collector()
        for stage in self._stages:
            if isinstance(stage, steps.Split):
                note_needs(stage, collector)
            collector.sets += replaced_by(stage)
        finder_sets = (charset for finder in self._finders for charset in finder.sets)
        self._sets, classes = tabulate([*finder_sets, *collector.sets])
        self._automata = collector.automata
        self._tables = _Tables(
            classes,
            lowercase_table(self._stages),
            tuple(map(Matcher.of, self._automata)),
            tuple(finder.tables for finder in self._finders),
            self._symbols.tables,
            Merger.of(tables),
        )
        self._farthest_reach = self._tables.merger.farthest_reach()
        self.vectors: list[np.ndarray] = keras.tree.flatten(self._tables)
        self.encode = as_one_step(self._encode)

    @staticmethod
    def allowed_vector(allowed: np.ndarray) -> np.ndarray:
        """Takes the mask of the added tokens that may match. The vector is never empty."""
        return np.append(allowed, 0).astype(np.int32)

    def _encode(
        self, vectors: Sequence[Tensor], allowed: Tensor, data: Tensor, lengths: Tensor
    ) -> Encoded:
        tables: _Tables = keras.tree.pack_sequence_as(self._tables, vectors)
        matchers = dict(zip(self._automata, tables.matchers, strict=True))
        read = partial(Characters, sets=self._sets, table=tables.classes, matchers=matchers)
        decoded = utf8.decode(data, lengths, self._layout.truncation_side)
        text, is_rewritten = Text.from_points(decoded.points), False
        for stage in self._stages:
            match stage:
                case FindTokens(normalized):
                    text = self._finders[normalized](
                        tables.finders[normalized], text, allowed, read
                    )
                case steps.Split():
                    text = split(text, read, stage)
                case _:
                    text = rewrite(text, read(text), stage, self._spec.model, tables.lowercase)
                    is_rewritten = True
        merge = partial(tables.merger.merge, longest=text.width, farthest=self._farthest_reach)
        symbols = self._symbols(tables.symbols, text, None if is_rewritten else decoded)
        ids, unfinished, rounds = in_windows(merge, *symbols)
        rows, mask, too_many = lay_out(ids, unfinished, self._layout)
        return Encoded(rows, mask, too_many | (lengths > data.shape[1]), rounds)

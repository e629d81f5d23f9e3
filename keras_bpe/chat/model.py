"""What chat keeps for one tokenizer: its templates, and an engine that knows their aliases."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from weakref import WeakKeyDictionary

import numpy as np

from keras_bpe.chat.aliases import AliasedSpec
from keras_bpe.chat.endings import Written
from keras_bpe.chat.template import Template
from keras_bpe.engines.choice import EngineName, Engines
from keras_bpe.spec.description import Spec

# Tokenizers that differ only in their settings share one, and its processes end with the last.
_models: WeakKeyDictionary[Spec, "ChatModel"] = WeakKeyDictionary()


@dataclass(frozen=True, slots=True)
class Row:
    ids: np.ndarray
    mask: np.ndarray

    def __len__(self) -> int:
        return len(self.ids)


class ChatModel:
    def __init__(self, spec: Spec) -> None:
        self._sources = {"default": spec.chat_template, **spec.preferences.named_templates}
        self.aliased = aliased = AliasedSpec(spec)
        self._templates: dict[str, Template] = {}
        self._engines = Engines(aliased.spec)
        self._allowed = self._engines.tables.allowed_mask(frozenset(aliased.aliases.values()))

    @staticmethod
    def of(spec: Spec) -> "ChatModel":
        if spec not in _models:
            _models[spec] = ChatModel(spec)
        return _models[spec]

    def template(self, for_tools: bool) -> Template:
        name = "tool_use" if for_tools and "tool_use" in self._sources else "default"
        if name not in self._templates:
            if (source := self._sources[name]) is None:
                raise ValueError(
                    "This tokenizer has no chat template. Load the whole folder of a chat model, "
                    "or give the text of a Jinja template as chat_template."
                )
            self._templates[name] = Template(source, self.aliased)
        return self._templates[name]

    def tokenize(self, written: Sequence[Written], engine: EngineName) -> list[Row]:
        """A token is in the mask if it holds a character that is."""
        texts = [one.text for one in written]
        ids, splits, *spans = self._engines.direct(engine).encode(
            texts, self._allowed, "characters"
        )
        starts, ends = (np.ascontiguousarray(one).data for one in spans)  # Quicker to bisect.
        ids, mask, rows = self.aliased.real_ids(ids), np.zeros(len(ids), bool), []
        for one, (low, high) in zip(written, pairwise(splits.tolist()), strict=True):
            rows.append(Row(ids[low:high], mask[low:high]))
            for start, end in one.mask:
                first = bisect_right(ends, start, low, high)
                mask[first : bisect_left(starts, end, first, high)] = True
        return rows

"""A tokenizer with only some of its tokens, numbered anew."""

from dataclasses import replace
from typing import Any

import numpy as np

from keras_bpe.spec.description import Slot, Spec, Template
from keras_bpe.spec.model import Merges


def subset(spec: Spec, kept: np.ndarray) -> Spec:
    """`kept` are ascending ids, among them the essential ones and the parts of each."""
    new_ids = np.full(len(spec.tokens), -1, np.int32)
    new_ids[kept] = np.arange(len(kept))

    def new(id: Any) -> Any:
        return new_ids.item(id) if isinstance(id, int) else id

    def slots(old: tuple[Slot, ...]) -> tuple[Slot, ...]:
        return tuple(Slot(new(content), type_id) for content, type_id in old)

    model, preferences = spec.model, spec.preferences
    left, right, result, rank = model.merges.select(new_ids[model.merges.result] >= 0)
    return replace(
        spec,
        model=replace(
            model,
            tokens=tuple(model.tokens[id] for id in kept[kept < len(model.tokens)].tolist()),
            merges=Merges(new_ids[left], new_ids[right], new_ids[result], rank),
            unknown_id=new(model.unknown_id),
        ),
        added_tokens=tuple(
            replace(it, id=new(it.id)) for it in spec.added_tokens if new(it.id) >= 0
        ),
        template=Template(slots(spec.template.single), slots(spec.template.pair)),
        start_id=new(spec.start_id),
        end_id=new(spec.end_id),
        pad_id=new(spec.pad_id),
        unknown_id=new(spec.unknown_id),
        preferences=replace(
            preferences,
            end_ids=tuple(map(new, preferences.end_ids)),
            other_roles={role: new(id) for role, id in preferences.other_roles.items()},
            marker_ids=tuple(map(new, preferences.marker_ids)),
        ),
    )

"""A tokenizer with only some of its tokens, numbered anew."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from keras_bpe.spec.description import Slot, Spec, Template
from keras_bpe.spec.model import Merges, Model


def subset(spec: Spec, kept: np.ndarray) -> Spec:
    """`kept` are ascending ids, among them the essential ones and the parts of each."""
    new_ids = np.full(len(spec.tokens), -1, np.int32)
    new_ids[kept] = np.arange(len(kept))
    old = spec.model
    left, right, result, rank = old.merges.select(new_ids[old.merges.result] >= 0)
    model = replace(
        old,
        tokens=tuple(old.tokens[id] for id in kept[kept < len(old.tokens)].tolist()),
        merges=Merges(new_ids[left], new_ids[right], new_ids[result], rank),
        unknown_id=None if old.unknown_id is None else new_ids.item(old.unknown_id),
    )
    return renumbered(spec, model, {id: new for new, id in enumerate(kept.tolist())})


def renumbered(spec: Spec, model: Model, new_ids: Mapping[int, int]) -> Spec:
    """`spec` around another model. An added token that has no new id is dropped."""

    def new(id: Any) -> Any:
        return new_ids[id] if isinstance(id, int) else id

    def slots(old: tuple[Slot, ...]) -> tuple[Slot, ...]:
        return tuple(Slot(new(content), type_id) for content, type_id in old)

    preferences = spec.preferences
    return replace(
        spec,
        model=model,
        added_tokens=tuple(
            replace(it, id=new(it.id)) for it in spec.added_tokens if it.id in new_ids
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

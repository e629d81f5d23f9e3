"""Tells a tokenizer's padding from its tokens, on any Keras backend."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

import keras
from keras import ops

from keras_bpe.core.setup import Setup
from keras_bpe.layers import embedding_v1
from keras_bpe.spec.description import Side, Slot, Spec

_VERSION = 2
_IN_WORDS = {"framing": "number of tokens around a text", "width": "fixed width"}
HOW_TO_KEEP_THE_MASK = (
    "Give the tokenizer return_padding_mask=True, and pass (ids, mask) on. Or batch the texts "
    'first, and let it pad them, with padding="longest" or a sequence_length. Choose that before '
    "you make the TokenEmbedding."
)


@dataclass(frozen=True)
class PaddingRule:
    """All that a `TokenEmbedding` keeps of its tokenizer. The fields are a stored format.

    Attributes:
        is_dense: Whether the tokenizer pads its batches itself.
        pad_is_special: Whether ordinary text never gives the pad id.
        framing: How many tokens go around a text.
        framing_pads: How many of those, next to the padding, have the pad id too.
        closing_pads: If padding is also looked for on the right although `side` is left: how many
            pad ids after a text are tokens.
        width: That of every batch, if it is fixed.
        ragged_side: Where the embedding pads ragged ids.
        trusts_others: Whether dense ids are taken to be padded by this rule, whoever padded them.
    """

    vocabulary_size: int
    pad_id: int
    side: Side
    is_dense: bool = field(compare=False)
    pad_is_special: bool
    framing: int
    framing_pads: int
    closing_pads: int | None
    sequence_length: int | None = field(compare=False)
    width: int | None = field(compare=False)
    ragged_side: Side = "right"
    trusts_others: bool = False

    @classmethod
    def of(cls, setup: Setup) -> "PaddingRule":
        layout, pad_id = setup.layout, setup.layout.pad_id

        def pads_at_the_start_of(slots: Iterable[Slot]) -> int:
            return len(list(takewhile(lambda slot: slot.content == pad_id, slots)))

        opening, closing = map(pads_at_the_start_of, (layout.slots, layout.slots[::-1]))
        is_left = layout.padding_side == "left"
        return cls(
            vocabulary_size=len(setup.spec.tokens),
            pad_id=pad_id,
            side=layout.padding_side,
            is_dense=layout.is_dense,
            pad_is_special=not _is_ordinary(pad_id, setup.spec),
            framing=len(layout.fixed_ids),
            framing_pads=opening if is_left else closing,
            # A packed row is padded on the right, after the end token of its last document.
            closing_pads=max(closing, int(pad_id == setup.spec.end_id)) if is_left else None,
            sequence_length=layout.length,
            width=layout.width,
        )

    def get_config(self) -> dict[str, Any]:
        return {"version": _VERSION, **vars(self)}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "PaddingRule":
        stored = dict(config)
        if (version := stored.pop("version")) not in (1, _VERSION):
            raise ValueError("This TokenEmbedding was saved by a later keras_bpe. Upgrade it.")
        return cls(**embedding_v1.rule_fields(stored) if version == 1 else stored)

    def difference_from(self, other: "PaddingRule") -> str | None:
        """The first way in which the other tokenizer would give an embedding other rows."""
        names = ["vocabulary_size", "pad_id", "framing"]
        names += [] if self.trusts_others else ["sequence_length", "width"]
        for name in names:
            if (own := getattr(self, name)) != (others := getattr(other, name)):
                return f"{_IN_WORDS.get(name, name)} is {others}, and was {own}"
        return None

    def mask_of(self, ids: Any) -> Any:
        """For dense ids that have lost their mask, as in `tf.data`: the pad ids at the padded end.

        If Whisper's end token `E` pads, only the first of the last three in `S a E b E E E` is a
        token, since the template put it there.
        """
        if len(ids.shape) == 1 and not self.is_dense:  # One text, as it is.
            return ops.ones_like(ids, "bool")
        mask = self._without_pads_on(self.side, ids, self.framing_pads, self.framing)
        if self.closing_pads is None:
            return mask
        width = ops.shape(ids)[-1]
        has_no_text = ops.all(ops.equal(ids, self.pad_id), -1, keepdims=True)
        least = ops.cast(has_no_text, "int32") * width  # Then the template's pads are on the right.
        return ops.logical_and(mask, self._without_pads_on("right", ids, self.closing_pads, least))

    def why_padding_is_hidden(self, ids: Any) -> str | None:
        """`None` if `mask_of` is right for these ids."""
        if len(ids.shape) == 1 and not self.is_dense:
            return None
        # On JAX, Keras itself fills ragged ids up, with id 0.
        is_trusted = self.trusts_others and keras.backend.backend() == "tensorflow"
        if not (self.is_dense or is_trusted):
            return (
                "These ids are dense, but their tokenizer gives ragged ids or single texts. So "
                "something else padded them, such as padded_batch, and that padding cannot be told "
                f"from text. {HOW_TO_KEEP_THE_MASK} If they have no padding, pass them as lists."
            )
        if not self.pad_is_special:
            return (
                f"This tokenizer pads with id {self.pad_id}, which ordinary text can give too. So "
                "the ids need their mask: pass it return_padding_mask=True, or give it a pad "
                'token with with_special_tokens(["<pad>"], pad_token="<pad>").'
            )
        return None

    def never_empty(self, mask: Any) -> Any:
        """Sets one place in each row that has none."""
        is_empty = ops.logical_not(ops.any(mask, -1, keepdims=True))
        is_first = ops.equal(_places(mask, self.ragged_side), 0)
        return ops.logical_or(mask, ops.logical_and(is_empty, is_first))

    def _without_pads_on(self, side: Side, ids: Any, kept: int, least: Any) -> Any:
        """False on the run of pad ids at `side`, but for `kept` of them and `least` columns."""
        places = _places(ids, side)
        lengths = ops.where(ops.not_equal(ids, self.pad_id), places + 1, 0)
        length = ops.max(lengths, -1, keepdims=True, initial=0)
        return places < ops.maximum(length + kept, least)


def _places(rows: Any, padded_side: Side) -> Any:
    """Numbers the columns from the end that has no padding."""
    width = ops.shape(rows)[-1]
    places = ops.arange(width, dtype="int32")
    return places if padded_side == "right" else width - 1 - places


def _is_ordinary(id: int, spec: Spec) -> bool:
    model = spec.model
    if id in spec.added_ids:
        return False
    return bool(model.ignore_merges or model.reachable[id] or id in model.fallback_ids)

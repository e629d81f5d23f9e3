"""Tells a tokenizer's padding from its tokens, on any Keras backend."""

from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

import keras
from keras import ops

from keras_bpe.core.setup import Setup
from keras_bpe.spec.description import Side, Spec


def with_mask(ids: Any, mask: Any) -> Any:
    """Attaches the mask to dense ids. Unlike a Keras mask, it changes nothing for other layers."""
    ids.keras_bpe_mask = mask
    return ids


def attached_mask(ids: Any) -> Any:
    return getattr(ids, "keras_bpe_mask", None)


@dataclass(frozen=True)
class PaddingRule:
    """All that a `TokenEmbedding` keeps of its tokenizer. The fields are a stored format.

    Attributes:
        is_dense: Whether the tokenizer pads its rows itself.
        pad_is_special: Whether ordinary text never gives the pad id.
        framing: How many tokens go around a text.
        framing_pads: How many of those, next to the padding, have the pad id too.
    """

    vocabulary_size: int
    pad_id: int
    side: Side
    is_dense: bool = field(compare=False)
    pad_is_special: bool
    framing: int
    framing_pads: int

    @classmethod
    def of(cls, setup: Setup) -> "PaddingRule":
        layout = setup.layout
        inward = layout.slots if layout.padding_side == "left" else layout.slots[::-1]
        return cls(
            len(setup.spec.tokens),
            layout.pad_id,
            layout.padding_side,
            layout.is_dense,
            not _is_ordinary(layout.pad_id, setup.spec),
            len(layout.fixed_ids),
            len(list(takewhile(lambda slot: slot.content == layout.pad_id, inward))),
        )

    def padded(self, ids: Any) -> tuple[Any, Any]:
        """Ragged ids as dense ones, and their mask."""
        import tensorflow as tf

        def dense(rows: Any, filler: Any) -> Any:
            if self.side == "right":
                return rows.to_tensor(filler)
            last = [rows.shape.rank - 1]
            return tf.reverse(tf.reverse(rows, last).to_tensor(filler), last)

        return dense(ids, self.pad_id), dense(tf.ones_like(ids, tf.bool), False)

    def mask_of(self, ids: Any) -> Any:
        """For dense ids that have lost their mask, as in `tf.data`: the pad ids at the padded end.

        If Whisper's end token `E` pads, only the first of the last three in `S a E b E E E` is a
        token, since the template put it there.
        """
        if len(ids.shape) == 1 and not self.is_dense:  # One text, as it is.
            return ops.ones_like(ids, "bool")
        self._check_shows_padding()
        places = self._places(ids)
        lengths = ops.where(ops.not_equal(ids, self.pad_id), places + 1, 0)
        length = ops.max(lengths, -1, keepdims=True, initial=0)
        return places < ops.maximum(length + self.framing_pads, self.framing)

    def never_empty(self, mask: Any) -> Any:
        """Sets one place in each row that has none."""
        is_empty = ops.logical_not(ops.any(mask, -1, keepdims=True))
        return ops.logical_or(mask, ops.logical_and(is_empty, ops.equal(self._places(mask), 0)))

    def _check_shows_padding(self) -> None:
        if not self.is_dense and keras.backend.backend() != "tensorflow":
            raise ValueError(
                "This tokenizer gives ragged ids, which only the TensorFlow backend can take: JAX "
                'fills them up with id 0. Give it padding="longest" or a sequence_length, before '
                "you make the TokenEmbedding."
            )
        if not self.pad_is_special:
            raise ValueError(
                f"This tokenizer pads with id {self.pad_id}, which ordinary text can give too. So "
                "the ids need their mask: pass it return_padding_mask=True, or give it a pad "
                'token with with_special_tokens(["<pad>"], pad_token="<pad>").'
            )

    def _places(self, rows: Any) -> Any:
        """Numbers the columns from the end that has no padding."""
        width = ops.shape(rows)[-1]
        places = ops.arange(width, dtype="int32")
        return places if self.side == "right" else width - 1 - places


def _is_ordinary(id: int, spec: Spec) -> bool:
    model = spec.model
    if id in spec.added_ids:
        return False
    return bool(model.ignore_merges or model.reachable[id] or id in model.fallback_ids)

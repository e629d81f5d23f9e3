"""The tokenizer layer's methods outside a graph: in NumPy, and without TensorFlow.

An eager TensorFlow op takes longer than encoding a sentence, so its back end comes this way too.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_bpe.core import rows
from keras_bpe.core.options import AllowedSpecial
from keras_bpe.core.tokenizer import Tokenizer
from keras_bpe.core.vocabulary import setup_of
from keras_bpe.documents import nested
from keras_bpe.documents.nested import Nested
from keras_bpe.layers.outputs import Request
from keras_bpe.spec.ragged import Ragged


@dataclass(frozen=True)
class OnHost:
    """Implements `Calls`.

    Attributes:
        deliver: Gives a result the type that the caller gets.
        unknown_id: Makes the error for an id that cannot be decoded.
    """

    core: Tokenizer
    deliver: Callable[[Nested], Any] = Nested.to_python
    unknown_id: Callable[[str], Exception] = ValueError

    def tokenize(
        self,
        texts: Any,
        text_pair: Any,
        allowed_special: AllowedSpecial | None,
        request: Request,
        dtype: str,
    ) -> dict[str, Any]:
        given = [texts] if text_pair is None else [texts, text_pair]
        sides, outers = zip(
            *(_side(one, request.is_split_into_words) for one in given), strict=True
        )
        if text_pair is not None and not Nested((), outers[0]).has_shape_of(Nested((), outers[1])):
            raise ValueError(nested.PAIR_SHAPE)
        setup = setup_of(self.core)
        made = rows.of_texts(setup, sides, allowed_special, request.span_unit, request.stride)
        count = len(made.row_splits) - 1

        def output(name: str) -> Nested:
            if name == "text_index":
                return Nested(made.text_index.astype(np.int32), (count,))
            # With windows, the rows no longer follow the input's shape.
            values, axes = Nested.of_rows(
                made[name], outers[0] if request.stride is None else (count,)
            )
            return Nested(self._as_type(values, dtype) if name == "token_ids" else values, axes)

        return {name: self.deliver(output(name)) for name in request.names}

    def pretokenize(self, texts: Any, allowed_special: AllowedSpecial | None) -> Any:
        (flat, axes), setup = Nested.of_texts(texts), setup_of(self.core)
        pieces = setup.direct.pieces(flat, setup.allowed_mask(allowed_special))
        placeholders = setup.engines.tables.placeholders
        shown = [
            [placeholders[piece.ids[0]].encode() if piece.is_added else piece.text for piece in row]
            for row in pieces
        ]
        return self.deliver(Nested.of_rows(Ragged.from_lists(shown), axes))

    def count_tokens(self, texts: Any, allowed_special: AllowedSpecial | None) -> Any:
        flat, axes = Nested.of_texts(texts)
        return self.deliver(Nested(self.core.count(flat, allowed_special).astype(np.int32), axes))

    def truncate(self, texts: Any, max_tokens: Any, allowed_special: AllowedSpecial | None) -> Any:
        batch, budgets = Nested.of_texts(texts), Nested.of_integers(max_tokens)
        if budgets.axes and not budgets.has_shape_of(batch):
            raise ValueError(nested.BUDGET_SHAPE)
        each = np.broadcast_to(budgets.values, len(batch.values))
        cut = self.core.truncate(batch.values, each, allowed_special)
        return self.deliver(Nested(cut, batch.axes))

    def detokenize(
        self, ids: Any, skip_special_tokens: bool, padding_mask: Any, errors: str
    ) -> Any:
        batch = Nested.of_integers(ids)
        wanted, outer = batch.rows()
        if padding_mask is not None:
            if not (mask := Nested.of_integers(padding_mask)).has_shape_of(batch):
                raise ValueError(nested.MASK_SHAPE)
            wanted = wanted.only(mask.values)
        decode = self.core.decode if errors == "replace" else self.core.decode_bytes
        try:
            texts = [decode(row, bool(skip_special_tokens)) for row in wanted.rows()]
        except ValueError as error:
            raise self.unknown_id(str(error)) from None
        return self.deliver(Nested(texts, outer))

    def _as_type(self, ids: np.ndarray, dtype: str) -> Any:
        if dtype == "string":
            return list(map(setup_of(self.core).spec.tokens.__getitem__, ids.tolist()))
        return ids.astype(dtype, copy=False)


def _side(texts: Any, are_words: bool) -> tuple[Any, tuple[nested.Axis, ...]]:
    """The texts as `rows.of_texts` takes them, and the axes along which they lie."""
    batch = Nested.of_texts(texts)
    if not are_words:
        return batch
    nested.check_words(len(batch.axes))
    return batch.rows()

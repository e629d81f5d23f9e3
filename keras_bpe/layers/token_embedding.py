"""The layer that turns a tokenizer's output into vectors, and tells Keras which are padding."""

from collections.abc import Mapping
from typing import Any, Self

import keras
from keras import ops

from keras_bpe.core.tokenizer import Tokenizer, core_of
from keras_bpe.core.vocabulary import setup_of
from keras_bpe.layers.padding import PaddingRule, attached_mask
from keras_bpe.layers.shell import Shell, promised_padding
from keras_bpe.spec import checks


@keras.saving.register_keras_serializable(package="keras_bpe")
class TokenEmbedding(keras.layers.Layer):
    """Looks up a vector for each token, and masks the padding for the layers that follow.

    It takes what a tokenizer layer gives: ragged or dense ids, `(ids, mask)`, or a dict with
    `token_ids`. It returns dense vectors with a Keras mask. Padding has vectors of zeros. An empty
    text keeps one of those unmasked, so that an average over it is zero and not NaN.

    Args:
        tokenizer: The `Tokenizer` or layer whose output this takes.
        output_dim: The length of a vector.
        embeddings_initializer: As in `keras.layers.Embedding`.
        embeddings_regularizer: Likewise.

    Example:

    >>> tokenizer = Tokenizer({"a": 0, "b": 1, "ab": 2}, ["a b"])
    >>> embedding = TokenEmbedding(tokenizer, 4)
    >>> tuple(embedding(tokenizer.encode_batch(["abba", ""]).padded()).shape)
    (2, 3, 4)
    """

    def __init__(
        self,
        tokenizer: Tokenizer | Shell | PaddingRule,
        output_dim: int,
        embeddings_initializer: Any = "uniform",
        embeddings_regularizer: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if isinstance(tokenizer, Shell):
            tokenizer = promised_padding(tokenizer)
        elif not isinstance(tokenizer, PaddingRule):
            tokenizer = PaddingRule.of(setup_of(core_of(tokenizer)))
        self._rule = tokenizer
        self.output_dim = checks.integer("output_dim", output_dim, 1)
        self._embedding = keras.layers.Embedding(
            self._rule.vocabulary_size,
            self.output_dim,
            embeddings_initializer,
            embeddings_regularizer,
            dtype=self.dtype_policy,
            name="embedding",
        )
        self.supports_masking = True
        self.build()

    @property
    def embeddings(self) -> Any:
        """The matrix, with a row for each id."""
        return self._embedding.embeddings

    @property
    def dtype(self) -> str:
        return self._embedding.dtype

    @property
    def compute_dtype(self) -> str:
        return "int32"  # A `Sequential` without an `Input` takes this for its input's type.

    variable_dtype = compute_dtype  # Keras casts automatically where the two differ.

    def build(self, input_shape: Any = None) -> None:
        if not self._embedding.built:
            self._embedding.build()

    def __call__(self, tokens: Any, *, training: bool | None = None, mask: Any = None) -> Any:
        ids, padding_mask = _ids_and_mask(tokens)
        if _is_ragged(ids):
            ids, padding_mask = self._rule.padded(ids)
        # Keras would not convert arrays of another backend, which the tokenizer gives in all.
        parts = [ids] if padding_mask is None else [ids, padding_mask]
        return super().__call__([_as_own_tensor(part) for part in parts])

    def call(self, parts: list[Any]) -> Any:
        ids, is_token = self._tokens(parts)
        vectors = self._embedding(ids)
        return ops.where(ops.expand_dims(is_token, -1), vectors, ops.zeros_like(vectors))

    def compute_mask(self, parts: list[Any], previous_mask: Any = None) -> Any:
        if keras.backend.is_keras_tensor(parts[0]):
            return keras.KerasTensor(parts[0].shape, "bool")
        return self._rule.never_empty(self._tokens(parts)[1])

    def compute_output_spec(self, parts: list[Any]) -> keras.KerasTensor:
        return keras.KerasTensor((*parts[0].shape, self.output_dim), self._embedding.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        inner = self._embedding.get_config()
        own = ("output_dim", "embeddings_initializer", "embeddings_regularizer")
        stored = {"version": 1, **vars(self._rule)}
        return super().get_config() | {name: inner[name] for name in own} | {"tokenizer": stored}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        stored = dict(config["tokenizer"])
        if stored.pop("version") != 1:
            raise ValueError("This TokenEmbedding was saved by a later keras_bpe. Upgrade it.")
        others = {name: value for name, value in config.items() if name != "tokenizer"}
        return cls(PaddingRule(**stored), **others)

    def _tokens(self, parts: list[Any]) -> tuple[Any, Any]:
        """The ids, at least one wide, and the mask of those that are no padding."""
        ids = parts[0]
        is_token = ops.cast(parts[1], "bool") if len(parts) > 1 else self._rule.mask_of(ids)
        return _at_least_one_wide(ids), _at_least_one_wide(is_token)


def _ids_and_mask(tokens: Any) -> tuple[Any, Any]:
    if isinstance(tokens, Mapping) and "token_ids" in tokens:
        parts = [tokens["token_ids"], tokens.get("padding_mask")]
    else:
        parts = [*tokens, None] if isinstance(tokens, tuple | list) else [tokens, None]
    if len(parts) not in (2, 3) or not _holds_integers(parts[0]):
        raise TypeError(
            "Expected what a tokenizer layer gives: a tensor of ids, (ids, mask), or a dict with "
            f'"token_ids". An Input for ids needs dtype="int32". Received: {tokens!r:.80}'
        )
    return parts[0], attached_mask(parts[0]) if parts[1] is None else parts[1]


def _holds_integers(value: Any) -> bool:
    return "int" in str(getattr(value, "dtype", ""))


def _is_ragged(ids: Any) -> bool:
    return hasattr(ids, "row_splits")


def _as_own_tensor(value: Any) -> Any:
    if keras.backend.is_keras_tensor(value) or ops.is_tensor(value):
        return value
    return ops.convert_to_tensor(value.numpy() if hasattr(value, "numpy") else value)


def _at_least_one_wide(rows: Any) -> Any:
    """A batch of empty texts, padded to the longest, has no column."""
    if rows.shape[-1]:
        return rows
    width = ops.shape(rows)[-1]
    column = ops.zeros((*ops.shape(rows)[:-1], 1), rows.dtype)
    longer = ops.concatenate([rows, column], -1)
    return longer if rows.shape[-1] == 0 else longer[..., : ops.maximum(width, 1)]

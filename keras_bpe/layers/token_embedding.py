"""The layer that turns a tokenizer's output into vectors, and tells Keras which are padding."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Self

import keras
from keras import ops

from keras_bpe.core.tokenizer import Tokenizer, core_of
from keras_bpe.core.vocabulary import setup_of
from keras_bpe.layers import callers, embedding_v1
from keras_bpe.layers.padding import PaddingRule
from keras_bpe.layers.shell import Shell, promised_padding
from keras_bpe.layers.tokens import Tokens, for_keras, mask_for
from keras_bpe.spec import checks


@keras.saving.register_keras_serializable(package="keras_bpe")
class TokenEmbedding(keras.layers.ReversibleEmbedding):
    """A Keras embedding that knows its tokenizer's padding, and masks it for the next layers.

    It takes what a tokenizer gives: ragged or dense ids, `(ids, mask)`, or a dict with
    `token_ids`. It returns dense vectors with a Keras mask. Padding has vectors of zeros. An empty
    text keeps one of those unmasked, so that an average over it is zero and not NaN.

    Args:
        tokenizer: The `Tokenizer` or layer whose output this takes.
        output_dim: The length of a vector.
        embeddings_initializer: As in `keras.layers.Embedding`.
        embeddings_regularizer: Likewise.
        add_positions: Adds a learned vector for each token's place in its text, of which there
            are as many as the tokenizer's `sequence_length`. Padding takes no place.
        weights: The matrix to start from, with a row for each id.
        **kwargs: The other arguments of `keras.layers.ReversibleEmbedding`, such as `lora_rank`.

    Call arguments:
        tokens: The tokenizer's output. A dict may bring its own `positions`, as packed rows do.
        reverse: Takes vectors instead, and gives a logit for each id, by the same matrix.
        mask: False on the ids that are padding.

    Example:

    >>> tokenizer = Tokenizer({"a": 0, "b": 1, "ab": 2}, ["a b"])
    >>> embedding = TokenEmbedding(tokenizer, 4)
    >>> vectors = embedding(tokenizer.encode_batch(["abba", ""]).padded())
    >>> tuple(vectors.shape), tuple(embedding(vectors, reverse=True).shape)
    ((2, 3, 4), (2, 3, 3))
    """

    lora_rank: int | None

    def __init__(
        self,
        tokenizer: Tokenizer | Shell | PaddingRule,
        output_dim: int,
        embeddings_initializer: Any = "uniform",
        embeddings_regularizer: Any = None,
        *,
        add_positions: bool = False,
        weights: Any = None,
        **kwargs: Any,
    ) -> None:
        if given := sorted(kwargs.keys() & {"input_dim", "mask_zero"}):
            raise TypeError(f"A TokenEmbedding has that from its tokenizer. Leave {given[0]} out.")
        rule = _rule_of(tokenizer)
        if checks.flag("add_positions", add_positions) and rule.sequence_length is None:
            raise ValueError(
                "add_positions learns a vector for each place, so it must know how many there "
                'are. Give the tokenizer a sequence_length. With padding="longest" too, a batch '
                "is still only as wide as it needs."
            )
        super().__init__(
            rule.vocabulary_size,
            checks.integer("output_dim", output_dim, 1),
            embeddings_initializer=embeddings_initializer,
            embeddings_regularizer=embeddings_regularizer,
            **kwargs,
        )
        self._rule, self.add_positions = rule, bool(add_positions)
        self.supports_masking = True
        self.build()
        if weights is not None:
            is_listed = isinstance(weights, list) and len(weights) == 1  # As `Embedding` takes it.
            self.weights[0].assign(weights[0] if is_listed else weights)

    def build(self, input_shape: Any = None) -> None:
        if self.built:
            return
        rank, self.lora_rank = self.lora_rank, None  # After LoRA, no weight can be added.
        super().build(input_shape)
        if self.add_positions:
            self.position_embeddings = self.add_weight(
                shape=(self._rule.sequence_length, self.output_dim),
                initializer=self.embeddings_initializer,
                regularizer=self.embeddings_regularizer,
                name="position_embeddings",
            )
        if rank:
            self.enable_lora(rank, self.lora_alpha)

    def __call__(self, tokens: Any, *args: Any, **kwargs: Any) -> Any:
        if not (args or kwargs.get("reverse")):
            tokens = for_keras(tokens, self._rule)
        return super().__call__(tokens, *args, **kwargs)

    def call(self, tokens: Any, reverse: bool = False, mask: Any = None) -> Any:
        return self._call_with(super().call, tokens, reverse, mask)

    def quantized_call(self, tokens: Any, reverse: bool = False, mask: Any = None) -> Any:
        return self._call_with(super().quantized_call, tokens, reverse, mask)

    def compute_mask(self, tokens: Any, mask: Any = None) -> Any:
        """False on padding. Logits keep the mask of the vectors that they came from."""
        if "float" in str(getattr(tokens, "dtype", "")):
            return mask
        return mask_for(for_keras(tokens, self._rule), mask, self._rule)

    def compute_output_shape(self, input_shape: Any, reverse: bool = False) -> tuple[Any, ...]:
        if isinstance(input_shape, Mapping):
            input_shape = input_shape["token_ids"]
        elif input_shape and isinstance(input_shape[0], tuple | list):
            input_shape = input_shape[0]
        return tuple(super().compute_output_shape(input_shape, reverse))

    def compute_output_spec(self, tokens: Any, reverse: bool = False, **_: Any) -> Any:
        return super().compute_output_spec(Tokens.of(tokens).ids, reverse)

    @property
    def compute_dtype(self) -> str:
        # Such a model would turn the ids into floats, and bfloat16 holds none above 256 for sure.
        return "int32" if callers.is_sequential_choosing_its_input() else super().compute_dtype

    def quantize(self, mode: Any = None, type_check: bool = True, config: Any = None) -> None:
        """Keras would pass over any subclass of its own embedding."""
        is_checked = type_check and type(self) is not TokenEmbedding
        super().quantize(mode, type_check=is_checked, config=config)

    @property
    def variable_serialization_spec(self) -> dict[str | None, list[str]]:
        own = ["position_embeddings"] if self.add_positions else []
        return {mode: names + own for mode, names in super().variable_serialization_spec.items()}

    def load_own_variables(self, store: Any) -> None:
        self._embedding.is_awaited = not len(store.keys())
        if not self._embedding.is_awaited:
            super().load_own_variables(store)

    @cached_property  # Not an attribute, since Keras 3.15 quantizes no layer that holds another.
    def _embedding(self) -> embedding_v1.InnerEmbedding:
        return embedding_v1.InnerEmbedding(self, super().load_own_variables)

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        del config["input_dim"], config["mask_zero"]
        return config | {"tokenizer": self._rule.get_config(), "add_positions": self.add_positions}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        rule = PaddingRule.from_config(config["tokenizer"])
        return super().from_config({**config, "tokenizer": rule})

    def _call_with(self, look_up: Callable[..., Any], given: Any, reverse: bool, mask: Any) -> Any:
        if reverse:
            return look_up(given, reverse=True)
        tokens = Tokens.of(for_keras(given, self._rule)).dense(self._rule, mask)
        is_token = tokens.padding_mask
        vectors = look_up(ops.where(is_token, tokens.ids, 0))  # Others may pad with -1.
        if self.add_positions:
            vectors = vectors + ops.cast(self._position_vectors(tokens), vectors.dtype)
        return ops.where(ops.expand_dims(is_token, -1), vectors, ops.zeros_like(vectors))

    def _position_vectors(self, tokens: Tokens) -> Any:
        table, width = self.position_embeddings, ops.shape(tokens.ids)[-1]
        if isinstance(width, int) and width > table.shape[0]:
            raise ValueError(
                f"These rows have {width:,} columns, and the TokenEmbedding has {table.shape[0]:,} "
                "positions. Make it from a tokenizer whose sequence_length is that of the rows."
            )
        positions = tokens.positions
        if positions is None:
            positions = ops.cumsum(ops.cast(tokens.padding_mask, "int32"), -1) - 1
        if not isinstance(width, int):
            # XLA drops assertions, and its look-up would not fail. A negative size does.
            with keras.name_scope("rows_must_fit_the_sequence_length_of_the_tokenizer"):
                positions += ops.sum(ops.zeros((table.shape[0] - width,), "int32"))
        return ops.take(table, ops.where(tokens.padding_mask, positions, 0), axis=0)


def _rule_of(tokenizer: Tokenizer | Shell | PaddingRule) -> PaddingRule:
    if isinstance(tokenizer, PaddingRule):
        return tokenizer
    if isinstance(tokenizer, Shell):
        return promised_padding(tokenizer)
    return PaddingRule.of(setup_of(core_of(tokenizer)))

"""The tokenizer layer."""

from collections.abc import Iterable, Mapping, Sequence
from types import ModuleType
from typing import Any, Self, Unpack

import keras
import numpy as np

from keras_bpe.core.explanation import Explanation
from keras_bpe.core.options import OPTIONS, SETTINGS, AllowedSpecial, KeywordOptions
from keras_bpe.core.tokenizer import Merges, Tokenizer, Vocabulary, load_spec
from keras_bpe.core.vocabulary import VocabularyMethods
from keras_bpe.engines.choice import EngineName
from keras_bpe.engines.interface import SpanUnit
from keras_bpe.formats.files import PathLike
from keras_bpe.layers import export_target
from keras_bpe.layers.autograph import without_autograph
from keras_bpe.layers.outputs import Request
from keras_bpe.spec import checks
from keras_bpe.spec.description import Spec
from keras_bpe.spec.streaming import ERRORS

_NOT_GIVEN: Any = object()
_ROLES = ("start", "end", "pad")
# Not `truncation`, a name that subclasses may use for something of their own.
_ASSIGNABLE = tuple(name for name in SETTINGS if name != "truncation")
_WISHES = (*_ASSIGNABLE, *(f"{role}_token_id" for role in _ROLES))


class LayerOptions(KeywordOptions, total=False):
    outputs: Iterable[str] | None
    spans: SpanUnit
    stride: int | None
    is_split_into_words: bool
    name: str
    trainable: bool


class _CoreCache:
    """Keeps a core in step with a layer's attributes, which may be assigned or overridden."""

    def __init__(self, first: Tokenizer, request: Request) -> None:
        self.first, self.request = first, request  # Here Keras does not wrap them in its own types.
        self._latest = _wishes(first), first

    def core_for(self, layer: "BytePairTokenizer") -> Tokenizer:
        if (wishes := _wishes(layer)) != self._latest[0]:
            roles = {
                f"{role}_token": self.first.id_to_token(id)
                for role in _ROLES
                if (id := wishes[f"{role}_token_id"]) != getattr(self.first, f"{role}_token_id")
            }
            options: Any = {name: wishes[name] for name in _ASSIGNABLE} | roles
            self._latest = wishes, self.first.replace(**options)
        return self._latest[1]


def _wishes(tokenizer: Any) -> dict[str, Any]:
    wishes = {name: getattr(tokenizer, name) for name in _WISHES}
    if not isinstance(allowed := wishes["allowed_special"], str):
        wishes["allowed_special"] = tuple(allowed)
    return wishes


@keras.saving.register_keras_serializable(package="keras_bpe")
class BytePairTokenizer(VocabularyMethods, keras.layers.Layer):
    """Turns strings into the ids of a BPE model, inside the TensorFlow graph.

    Text of any rank gives ids with one more dimension: ragged, or dense with `sequence_length`.
    Make a layer with `from_pretrained`, from a `Tokenizer`, or from a vocabulary and its merges.

    Args:
        vocabulary: A `Tokenizer`, whose options the layer keeps unless they are given here. Or
            else a dict from token to id, or the path of a vocab.json.
        merges: With a vocabulary: the merges in rank order, or the path of a merges.txt.
        sequence_length: Truncates and pads each row to this length.
        add_prefix_space: Puts a space before text that starts without one.
        unsplittable_tokens: Tokens of the vocabulary to treat as special.
        dtype: An integer type for ids, or `"string"` for tokens.
        outputs: Makes the layer return a dict of these: `"token_ids"`, `"padding_mask"`,
            `"segment_ids"`, `"sequence_ids"`, `"starts"`, `"ends"`, `"word_ids"`, `"text_index"`.
        spans: The unit of starts and ends: `"bytes"` (the default) or `"characters"`.
        stride: As in `Tokenizer.encode_batch`. The rows of all texts then come as one batch.
        is_split_into_words: The input's last axis holds the words of one text.
        **kwargs: The other options of `Tokenizer`, such as `allowed_special`, `add_special_tokens`
            and `return_padding_mask`. With `engine="auto"`, the default, eager calls run on the
            C++ kernel and traced calls on stock ops.

    Example:

    >>> vocabulary = {"a": 0, "b": 1, "ab": 2, "<end>": 3}
    >>> tokenizer = BytePairTokenizer(vocabulary, ["a b"], unsplittable_tokens=["<end>"])
    >>> tokenizer(["abba<end>", "b"]).to_list()
    [[2, 1, 0, 3], [1]]
    """

    sequence_length: int | None
    return_padding_mask: bool
    engine: EngineName

    def __init__(
        self,
        vocabulary: Tokenizer | Vocabulary | Spec,
        merges: Merges | None = None,
        sequence_length: int | None = _NOT_GIVEN,
        add_prefix_space: bool | None = None,
        unsplittable_tokens: Iterable[str] | None = None,
        dtype: Any = "int32",
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        options, for_keras = _split_options(kwargs)
        request = Request(
            **{name: for_keras.pop(name) for name in Request._fields if name in for_keras}
        )
        super().__init__(dtype=dtype, **for_keras)
        self.supports_jit = False  # XLA has no string ops.
        options |= {
            "add_prefix_space": add_prefix_space,
            "unsplittable_tokens": unsplittable_tokens,
        }
        if sequence_length is not _NOT_GIVEN:
            options["sequence_length"] = sequence_length
        core = Tokenizer(vocabulary, merges, **options)
        self._cores = _CoreCache(core, request.checked(core.sequence_length))
        for name, value in core.settings().items():
            setattr(self, name, value)
        _check_dtype(self.dtype, self.vocabulary_size())

    @classmethod
    def from_pretrained(cls, source: PathLike, **kwargs: Any) -> Self:
        """As `Tokenizer.from_pretrained`, and with the layer's own options, such as `dtype`."""
        spec, others = load_spec(source, kwargs)
        return cls(spec, **others)

    def save_pretrained(self, folder: PathLike) -> None:
        """Writes tokenizer.json and tokenizer_config.json, which Hugging Face loads too."""
        self.core.save_pretrained(folder)

    def with_special_tokens(self, tokens: Iterable[str] = (), **kwargs: Any) -> Self:
        """Returns a new layer that also has these special tokens. No id moves.

        Tokens that are not in the vocabulary get the next ids. `kwargs` replace this layer's
        options, as in `with_special_tokens(["<pad>"], pad_token="<pad>")`.
        """
        options, others = _split_options(kwargs)
        core = self.core.with_special_tokens(tokens, **options)
        # By keyword too, or else a subclass's own defaults would win.
        return type(self)(
            core,
            **{"dtype": self.dtype, **core.settings(), **self.output_request.changed(), **others},
        )

    @without_autograph
    def tokenize(
        self, texts: Any, allowed_special: AllowedSpecial | None = None, *, text_pair: Any = None
    ) -> Any:
        """Returns the ids of `texts`, as calling the layer does.

        Args:
            texts: `str`, `bytes`, or lists, arrays or tensors of them, dense or ragged.
            allowed_special: Replaces the layer's setting for this call.
            text_pair: Second texts, of the same shape. Each row then holds both.
        """
        outputs = self._tokenize(texts, text_pair, allowed_special, self._output_names())
        return self._arranged(outputs)

    def tokenize_to_numpy(
        self,
        texts: Iterable[str | bytes],
        allowed_special: AllowedSpecial | None = None,
        *,
        threads: int | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns `(ids, offsets)`: text `i` has the int32 ids `ids[offsets[i]:offsets[i + 1]]`.

        These are the `token_ids` and `row_splits` of `core.encode_batch`, on the quickest engine
        that is here, whichever the layer has.
        """
        core = self.core.replace(engine="auto") if self.engine == "graph" else self.core
        rows = core.encode_batch(texts, threads=threads, allowed_special=allowed_special)
        return rows.token_ids, rows.row_splits

    @without_autograph
    def tokenize_with_offsets(
        self, texts: Any, allowed_special: AllowedSpecial | None = None, *, text_pair: Any = None
    ) -> tuple[Any, ...]:
        """Returns the ids, and each token's start and exclusive end, in the unit of `spans`.

        A token that holds part of a character spans all of it. Padding and templates have 0, 0.
        With `return_padding_mask`, the mask comes fourth.
        """
        names = self._with_mask("token_ids", "starts", "ends")
        return tuple(self._tokenize(texts, text_pair, allowed_special, names).values())

    @without_autograph
    def pretokenize(self, texts: Any, allowed_special: AllowedSpecial | None = None) -> Any:
        """Returns the pieces that get merged. An added token shows as its placeholder."""
        return self._methods().pretokenize(self.core, texts, allowed_special)

    @without_autograph
    def count_tokens(self, texts: Any, allowed_special: AllowedSpecial | None = None) -> Any:
        """Returns how many ids each text gives, before `sequence_length` cuts or pads them."""
        return self._methods().count_tokens(self.core, texts, allowed_special)

    @without_autograph
    def truncate(
        self, texts: Any, max_tokens: Any, allowed_special: AllowedSpecial | None = None
    ) -> Any:
        """Returns the start of each text, cut between characters to at most `max_tokens`.

        `max_tokens` is one integer, or one for each text. It is counted as by `count_tokens`.
        """
        return self._methods().truncate(self.core, texts, max_tokens, allowed_special)

    def explain(
        self, text: str | bytes, allowed_special: AllowedSpecial | None = None
    ) -> Explanation:
        """Returns a printable table of one text's pieces, placeholders, tokens and ids."""
        return self.core.explain(text, allowed_special)

    @without_autograph
    def detokenize(
        self,
        ids: Any,
        skip_special_tokens: bool = False,
        padding_mask: Any = None,
        errors: str = "keep",
    ) -> Any:
        """Returns a string tensor with one dimension less than `ids`.

        Args:
            ids: Integers in lists, arrays or tensors, dense or ragged.
            skip_special_tokens: Leaves out the special tokens, and the start, end and pad token.
            padding_mask: Leaves out the ids where it is false.
            errors: `"keep"` gives the bytes as they are, and rejects an unknown id. `"replace"`
                gives valid UTF-8, and drops unknown ids.
        """
        checks.one_of("errors", errors, ERRORS)
        if keras.backend.is_keras_tensor(ids):  # A model can only call a layer.
            decoding = {"skip_special_tokens": skip_special_tokens, "errors": errors}
            return super().__call__(ids, decoding=decoding, padding_mask=padding_mask)
        return self._methods().detokenize(self.core, ids, skip_special_tokens, padding_mask, errors)

    @property
    def core(self) -> Tokenizer:
        """The `Tokenizer` with the layer's options."""
        return self._cores.core_for(self)

    @property
    def output_request(self) -> Request:
        """The layer's `outputs`, `spans`, `stride` and `is_split_into_words`, for the package."""
        return self._cores.request

    @property
    def add_prefix_space(self) -> bool:
        return self.core.add_prefix_space

    @property
    def dtype(self) -> str:
        return self.dtype_policy.name

    @property
    def compute_dtype(self) -> str:
        return "string"  # A `Sequential` without an `Input` takes this for its input's type.

    variable_dtype = compute_dtype  # Keras casts automatically where the two differ.

    @without_autograph
    def __call__(self, texts: Any, *args: Any, training: bool | None = None, **kwargs: Any) -> Any:
        # Keras would convert the input to the backend's tensors, and only TensorFlow's hold text.
        if not keras.backend.is_keras_tensor(texts):
            return self.call(texts, *args, **kwargs)
        named = dict(zip(["allowed_special"], args, strict=False)) | kwargs
        if not isinstance(allowed := named.get("allowed_special"), str | None):
            named["allowed_special"] = checks.token_list("allowed_special", allowed)
        return super().__call__(texts, **named)

    def call(
        self,
        texts: Any,
        allowed_special: AllowedSpecial | None = None,
        *,
        text_pair: Any = None,
        decoding: Mapping[str, Any] | None = None,
        padding_mask: Any = None,
    ) -> Any:
        """`decoding` and `padding_mask` are how a model records a call of `detokenize`."""
        if decoding is not None:
            return self.detokenize(texts, padding_mask=padding_mask, **decoding)
        return self.tokenize(texts, allowed_special, text_pair=text_pair)

    def build(self, input_shape: Any = None) -> None:
        if not hasattr(self, "_hash_tables"):
            self._hash_tables = list(self.core.engines.graph.hash_tables)  # For exports to find.

    def compute_output_shape(self, input_shape: Sequence[int | None]) -> Any:
        return self._arranged(self._output_shapes(tuple(input_shape)))

    def compute_output_spec(
        self, texts: Any, allowed_special: AllowedSpecial | None = None, **named: Any
    ) -> Any:
        if named.get("decoding") is not None:
            is_ragged = texts.ragged and len(texts.shape) > 2
            return keras.KerasTensor(texts.shape[:-1], "string", ragged=is_ragged)
        self.core.allowed_mask(allowed_special)
        if texts.dtype != "string":
            raise TypeError(f'Expected text: Input(shape, dtype="string"). Received {texts.dtype}.')
        keeps_axes = (
            self.output_request.stride is None and not self.output_request.is_split_into_words
        )
        ragged = (texts.ragged and keeps_axes) or self.sequence_length is None
        dtypes = {"token_ids": self.dtype, "padding_mask": "bool"}
        return self._arranged(
            {
                name: keras.KerasTensor(
                    shape, dtypes.get(name, "int32"), ragged=ragged and len(shape) > 1
                )
                for name, shape in self._output_shapes(texts.shape).items()
            }
        )

    def get_config(self) -> dict[str, Any]:
        # The vocabulary is in the config, since `from_config` and `clone_model` get no assets.
        return super().get_config() | self.core.get_config() | self.output_request.changed()

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        options, others = _split_options(config)
        core = Tokenizer.from_config({"vocabulary": others.pop("vocabulary"), **options})
        return cls(**others, vocabulary=core, **core.settings())

    @property
    def _spec(self) -> Spec:
        return self._cores.first.spec

    def _methods(self) -> ModuleType:
        """The module that does the work here and now: `eager` or `in_graph`."""
        import tensorflow as tf

        from keras_bpe.layers import eager, in_graph

        if not hasattr(self, "_hash_tables"):
            self.build()
        if tf.executing_eagerly() and self.core.active_engine == "native":
            return eager
        export_target.check_string_layer(self)
        return in_graph

    def _tokenize(
        self,
        texts: Any,
        text_pair: Any,
        allowed_special: AllowedSpecial | None,
        names: tuple[str, ...],
    ) -> dict[str, Any]:
        import tensorflow as tf

        core, request = self.core, self.output_request._replace(outputs=names)
        outputs = self._methods().tokenize(core, texts, text_pair, allowed_special, request)
        if "token_ids" in outputs and (dtype := self.dtype) != "int32":
            ids, spelled = outputs["token_ids"], dtype == "string"
            with tf.device("/CPU:0"):
                outputs["token_ids"] = (
                    tf.gather(core.engines.graph.spellings, ids) if spelled else tf.cast(ids, dtype)
                )
        return outputs

    def _with_mask(self, *names: str) -> tuple[str, ...]:
        return (*names, "padding_mask") if self.return_padding_mask else names

    def _output_names(self) -> tuple[str, ...]:
        return self.output_request.outputs or self._with_mask("token_ids")

    def _arranged(self, outputs: dict[str, Any]) -> Any:
        """A dict if `outputs` are named, and otherwise the ids, with the mask if it is wanted."""
        if self.output_request.outputs:
            return outputs
        return tuple(outputs.values()) if len(outputs) > 1 else outputs["token_ids"]

    def _output_shapes(self, input_shape: tuple[int | None, ...]) -> dict[str, Any]:
        outer = input_shape[:-1] if self.output_request.is_split_into_words else input_shape
        shape = (*(outer if self.output_request.stride is None else [None]), self.sequence_length)
        return {name: (None,) if name == "text_index" else shape for name in self._output_names()}


def _split_options(kwargs: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those that are the core's, and the others."""
    options = {name: value for name, value in kwargs.items() if name in OPTIONS}
    return options, {name: value for name, value in kwargs.items() if name not in options}


def _check_dtype(dtype: str, vocabulary_size: int) -> None:
    if dtype == "string":
        return
    if not dtype.startswith(("int", "uint")):
        raise ValueError(f'dtype is an integer type or "string". Received: {dtype!r}')
    if np.iinfo(dtype).max < vocabulary_size - 1:
        raise ValueError(
            f'dtype={dtype!r} cannot hold ids up to {vocabulary_size - 1}. Use "int32".'
        )

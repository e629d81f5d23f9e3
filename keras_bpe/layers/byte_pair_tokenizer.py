"""The tokenizer layer."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack

import keras
import numpy as np

from keras_bpe.core.explanation import Explanation
from keras_bpe.core.options import (
    KERAS_HUB_DEFAULTS,
    OPTIONS,
    SETTINGS,
    AllowedSpecial,
    KeywordOptions,
)
from keras_bpe.core.tokenizer import Merges, Tokenizer, Vocabulary, load_spec
from keras_bpe.core.vocabulary import VocabularyMethods, setup_of, with_spec
from keras_bpe.engines.interface import SpanUnit
from keras_bpe.formats.files import PathLike
from keras_bpe.layers import callers
from keras_bpe.layers.autograph import without_autograph
from keras_bpe.layers.outputs import REQUEST_OPTIONS, Request
from keras_bpe.layers.padding import with_mask
from keras_bpe.layers.shell import Shell, freeze
from keras_bpe.spec import checks
from keras_bpe.spec.description import Spec
from keras_bpe.spec.streaming import ERRORS

Layer = TypeVar("Layer", bound="BytePairTokenizer")

_NOT_GIVEN: Any = object()
_ROLE_IDS = ("start_token_id", "end_token_id", "pad_token_id")


class LayerOptions(KeywordOptions, total=False):
    outputs: Iterable[str] | None
    spans: SpanUnit
    stride: int | None
    is_split_into_words: bool
    name: str
    trainable: bool


@keras.saving.register_keras_serializable(package="keras_bpe")
class BytePairTokenizer(VocabularyMethods, Shell):
    """Turns strings into the ids of a BPE model, inside the TensorFlow graph.

    Text of any rank gives ids with one more dimension: ragged, or dense with `sequence_length`
    or `padding="longest"`. Make a layer with `from_pretrained` or from a `Tokenizer`. Made from a
    vocabulary and its merges, it stands in for keras-hub's class, and has that one's defaults.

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
    _request: Request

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
            **{name: for_keras.pop(name) for name in REQUEST_OPTIONS if name in for_keras}
        )
        super().__init__(dtype=dtype, **for_keras)
        self.supports_jit = False  # XLA has no string ops.
        options |= {
            "add_prefix_space": add_prefix_space,
            "unsplittable_tokens": unsplittable_tokens,
        }
        if sequence_length is not _NOT_GIVEN:
            options["sequence_length"] = sequence_length
        if merges is not None:
            options = KERAS_HUB_DEFAULTS | {"allowed_special": "all"} | options
        self._hold(Tokenizer(vocabulary, merges, **options), request)

    @classmethod
    def from_pretrained(cls, source: PathLike, **kwargs: Any) -> Self:
        """As `Tokenizer.from_pretrained`, and with the layer's own options, such as `dtype`."""
        spec, others = load_spec(source, kwargs)
        return cls(spec, **others)

    def save_pretrained(self, folder: PathLike) -> None:
        """As `Tokenizer.save_pretrained`."""
        self.core.save_pretrained(folder)

    def replace(self, **kwargs: Any) -> Self:
        """Returns a new layer with these options changed. It shares this one's tables if it can."""
        return self.with_special_tokens(**kwargs)

    def with_special_tokens(self, tokens: Iterable[str] = (), **kwargs: Any) -> Self:
        """Returns a new layer that also has these special tokens. No id moves.

        Tokens that are not in the vocabulary get the next ids. `kwargs` replace this layer's
        options, as in `with_special_tokens(["<pad>"], pad_token="<pad>")`.
        """
        options, others = _split_options(kwargs)
        return with_core(self, self.core.with_special_tokens(tokens, **options), **others)

    def _with_spec(self, spec: Spec) -> Self:
        return with_core(self, with_spec(self.core, spec))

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
        names = self._output_names()
        if "token_ids" not in names or "padding_mask" in names or not self._setup.layout.is_dense:
            return self._arranged(self._tokenize(texts, text_pair, allowed_special, names))
        outputs = self._tokenize(texts, text_pair, allowed_special, (*names, "padding_mask"))
        outputs["token_ids"] = with_mask(outputs["token_ids"], outputs.pop("padding_mask"))
        return self._arranged(outputs)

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
        return self._run("pretokenize", texts, allowed_special)

    @without_autograph
    def count_tokens(self, texts: Any, allowed_special: AllowedSpecial | None = None) -> Any:
        """Returns how many ids each text gives, before `sequence_length` cuts or pads them."""
        return self._run("count_tokens", texts, allowed_special)

    @without_autograph
    def truncate(
        self, texts: Any, max_tokens: Any, allowed_special: AllowedSpecial | None = None
    ) -> Any:
        """Returns the start of each text, cut between characters to at most `max_tokens`.

        `max_tokens` is one integer, or one for each text. It is counted as by `count_tokens`.
        """
        return self._run("truncate", texts, max_tokens, allowed_special)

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
        return self._run("detokenize", ids, skip_special_tokens, padding_mask, errors)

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
        if "allowed_special" in named:
            named["allowed_special"] = self._recorded(named["allowed_special"])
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
        outputs = self.tokenize(texts, allowed_special, text_pair=text_pair)
        self._check_backend_takes(outputs)
        return outputs

    def build(self, input_shape: Any = None) -> None:
        """The layer has no weights, but an export must find the tables of the graph engine."""
        self._resources = self._setup.engines.resources(self.core.engine)

    def compute_output_shape(self, input_shape: Sequence[int | None]) -> Any:
        return self._arranged(self._output_shapes(tuple(input_shape)))

    def compute_output_spec(
        self, texts: Any, allowed_special: AllowedSpecial | None = None, **named: Any
    ) -> Any:
        self._check_backend_takes_strings()
        if named.get("decoding") is not None:
            is_ragged = texts.ragged and len(texts.shape) > 2
            return keras.KerasTensor(texts.shape[:-1], "string", ragged=is_ragged)
        self._setup.allowed_mask(allowed_special)
        if texts.dtype != "string":
            raise TypeError(f'Expected text: Input(shape, dtype="string"). Received {texts.dtype}.')
        keeps_axes = self._request.stride is None and not self._request.is_split_into_words
        ragged = (texts.ragged and keeps_axes) or not self._setup.layout.is_dense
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
        return super().get_config() | self.core.get_config() | vars(self._request)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        options, others = _split_options(config)
        core = Tokenizer.from_config({"vocabulary": others.pop("vocabulary"), **options})
        layer = cls(**others, vocabulary=core, **vars(setup_of(core).settings))
        layer._stored_version = config["vocabulary"]["version"]  # noqa: SLF001
        return layer

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if hidden := vars(cls).keys() & {*OPTIONS, *REQUEST_OPTIONS, *_ROLE_IDS}:
            raise TypeError(
                f"{cls.__name__}.{min(hidden)} would hide the layer's option, and change nothing. "
                "Pass the value to super().__init__ instead."
            )

    if not TYPE_CHECKING:  # Or else a type checker would accept any misspelled name.

        def __getattr__(self, name: str) -> Any:
            if name in REQUEST_OPTIONS:
                return getattr(self._request, name)
            if name in SETTINGS or (name.endswith("_token_id") and name in vars(self.core)):
                return getattr(self.core, name)
            if not name.startswith("_") and name in vars(Tokenizer):
                raise AttributeError(
                    f"A layer has no {name}, but its Tokenizer has. Use layer.core.{name}."
                )
            # On PyTorch, a layer finds some of its attributes in this way too.
            return getattr(super(), "__getattr__", super().__getattribute__)(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _ROLE_IDS:
            self._assign_option(name.removesuffix("_id"), self.id_to_token(value))
        elif name in REQUEST_OPTIONS:
            self._assign_option(name, value)
        else:
            super().__setattr__(name, value)

    def _assign_option(self, name: str, value: Any) -> None:
        if self._frozen_since and name != "engine":  # All engines give the same ids.
            raise AttributeError(
                f"This layer {self._frozen_since}, which would keep the old {name}. "
                f"Use layer.replace({name}=...), which gives a new layer."
            )
        if name in REQUEST_OPTIONS:
            self._hold(self.core, replace(self._request, **{name: value}))
        elif value is None and name not in SETTINGS:
            raise ValueError(f"{name} cannot be taken away. Assign a value other than None.")
        else:
            self._hold(self.core.replace(**{name: value}), self._request)

    def _hold(self, core: Tokenizer, request: Request) -> None:
        """The one place where the layer's options change. It takes all of them or none."""
        _check_dtype(self.dtype, core.vocabulary_size())
        request = request.checked(core.sequence_length)
        self._take(core)
        self._request = request
        if self.built:
            self.build()

    def _run(self, method: str, *arguments: Any) -> Any:
        """Calls a function of the module that does the work here and now: `eager` or `in_graph`."""
        import tensorflow as tf

        from keras_bpe.layers import eager, in_graph

        if not self.built:
            self.build()
        if tf.executing_eagerly():
            if self._setup.engines.is_quicker_directly(self.core.engine):
                return getattr(eager, method)(self.core, *arguments)
            return getattr(in_graph, method)(self._setup, *arguments)
        callers.check_string_layer(self)
        result = getattr(in_graph, method)(self._setup, *arguments)
        freeze(self, "is already part of a traced graph")
        self.build()  # Some calls need the graph engine's tables on any engine.
        return result

    def _check_backend_takes(self, outputs: Any) -> None:
        """A dataset that gives ragged ids fails on PyTorch, with an error that names no cause."""
        if keras.backend.backend() != "torch":
            return
        import tensorflow as tf

        is_ragged = any(isinstance(rows, tf.RaggedTensor) for rows in tf.nest.flatten(outputs))
        if is_ragged and not tf.executing_eagerly():
            raise ValueError(
                'PyTorch cannot take ragged ids. Pass padding="longest" or a sequence_length. To '
                "go on with ragged ids within tf.data, call layer.tokenize(texts)."
            )

    def _tokenize(
        self,
        texts: Any,
        text_pair: Any,
        allowed_special: AllowedSpecial | None,
        names: tuple[str, ...],
    ) -> dict[str, Any]:
        from keras_bpe.layers import in_graph

        request = replace(self._request, outputs=names)
        outputs = self._run("tokenize", texts, text_pair, allowed_special, request)
        if "token_ids" in outputs and (dtype := self.dtype) != "int32":
            outputs["token_ids"] = in_graph.as_type(self._setup, outputs["token_ids"], dtype)
        return outputs

    def _with_mask(self, *names: str) -> tuple[str, ...]:
        return (*names, "padding_mask") if self.return_padding_mask else names

    def _output_names(self) -> tuple[str, ...]:
        return self._request.outputs or self._with_mask("token_ids")

    def _arranged(self, outputs: dict[str, Any]) -> Any:
        """A dict if `outputs` are named, and otherwise the ids, with the mask if it is wanted."""
        if self._request.outputs:
            return outputs
        return tuple(outputs.values()) if len(outputs) > 1 else outputs["token_ids"]

    def _output_shapes(self, input_shape: tuple[int | None, ...]) -> dict[str, Any]:
        outer = input_shape[:-1] if self._request.is_split_into_words else input_shape
        shape = (*(outer if self._request.stride is None else [None]), self._setup.layout.width)
        return {name: (None,) if name == "text_index" else shape for name in self._output_names()}


def with_core(layer: Layer, core: Tokenizer, **kwargs: Any) -> Layer:
    """A layer like this one, with another core."""
    # The settings go by keyword too, or else a subclass's own defaults would win.
    own = vars(setup_of(core).settings) | {name: getattr(layer, name) for name in REQUEST_OPTIONS}
    if type(layer).get_config is not BytePairTokenizer.get_config:  # It has further arguments.
        usual = BytePairTokenizer.get_config(layer)
        own |= {name: value for name, value in layer.get_config().items() if name not in usual}
    return type(layer)(core, **{"dtype": layer.dtype, **own, **kwargs})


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

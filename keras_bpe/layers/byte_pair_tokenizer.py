"""The tokenizer layer."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self, Unpack

import keras

from keras_bpe.core.explanation import Explanation
from keras_bpe.core.options import KERAS_HUB_DEFAULTS, AllowedSpecial, KeywordOptions
from keras_bpe.core.tokenizer import Merges, Tokenizer, Vocabulary, load_spec
from keras_bpe.engines.interface import SpanUnit
from keras_bpe.layers import callers
from keras_bpe.layers.autograph import without_autograph
from keras_bpe.layers.calls import Calls, is_tracing
from keras_bpe.layers.configurable import Configurable, split_options
from keras_bpe.layers.on_host import OnHost
from keras_bpe.layers.outputs import REQUEST_OPTIONS, Request
from keras_bpe.layers.shell import freeze
from keras_bpe.layers.tokens import carrying_mask
from keras_bpe.plumbing.addresses import PathLike
from keras_bpe.spec import checks
from keras_bpe.spec.description import Spec
from keras_bpe.spec.streaming import ERRORS

_NOT_GIVEN: Any = object()


class LayerOptions(KeywordOptions, total=False):
    outputs: Iterable[str] | None
    spans: SpanUnit
    stride: int | None
    is_split_into_words: bool
    name: str
    trainable: bool


@keras.saving.register_keras_serializable(package="keras_bpe")
class BytePairTokenizer(Configurable):
    """Turns strings into the ids of a BPE model, inside the TensorFlow graph.

    Text of any rank gives ids with one more dimension: ragged, or dense with `sequence_length`
    or `padding="longest"`. On JAX and PyTorch, a call outside a graph gives NumPy arrays, or lists
    for ragged rows and for text.

    Make a layer with `from_pretrained` or from a `Tokenizer`. Made from a vocabulary and its
    merges, it stands in for keras-hub's class, and has that one's defaults.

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
            and `return_padding_mask`. With `engine="auto"`, the default, the C++ kernel runs
            eager calls, `tf.data` and `fit`, and whatever may be exported has stock ops.

    Example:

    >>> vocabulary = {"a": 0, "b": 1, "ab": 2, "<end>": 3}
    >>> tokenizer = BytePairTokenizer(vocabulary, ["a b"], unsplittable_tokens=["<end>"])
    >>> tokenizer(["abba<end>", "b"]).to_list()
    [[2, 1, 0, 3], [1]]
    """

    sequence_length: int | None
    return_padding_mask: bool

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
        options, for_keras = split_options(kwargs)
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
            return self._request.arranged(self._tokenize(texts, text_pair, allowed_special, names))
        outputs = self._tokenize(texts, text_pair, allowed_special, (*names, "padding_mask"))
        outputs["token_ids"] = carrying_mask(outputs["token_ids"], outputs.pop("padding_mask"))
        return self._request.arranged(outputs)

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
        return self._calls().pretokenize(texts, allowed_special)

    @without_autograph
    def count_tokens(self, texts: Any, allowed_special: AllowedSpecial | None = None) -> Any:
        """Returns how many ids each text gives, before `sequence_length` cuts or pads them."""
        return self._calls().count_tokens(texts, allowed_special)

    @without_autograph
    def truncate(
        self, texts: Any, max_tokens: Any, allowed_special: AllowedSpecial | None = None
    ) -> Any:
        """Returns the start of each text, cut between characters to at most `max_tokens`.

        `max_tokens` is one integer, or one for each text. It is counted as by `count_tokens`.
        """
        return self._calls().truncate(texts, max_tokens, allowed_special)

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
        """Returns text with one dimension less than `ids`.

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
        return self._calls().detokenize(ids, skip_special_tokens, padding_mask, errors)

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
        if is_tracing():
            self._check_backend_takes(outputs)
        return outputs

    def build(self, input_shape: Any = None) -> None:
        """The layer has no weights, but an export must find the tables of the graph engine."""
        if keras.backend.backend() == "tensorflow":
            from keras_bpe.layers.exported_tables import ExportedTables

            self._tables = ExportedTables(self._setup)

    def compute_output_shape(self, input_shape: Sequence[int | None]) -> Any:
        return self._request.arranged(self._output_shapes(input_shape))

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
        return self._request.arranged(
            {
                name: keras.KerasTensor(
                    shape, dtypes.get(name, "int32"), ragged=ragged and len(shape) > 1
                )
                for name, shape in self._output_shapes(texts.shape).items()
            }
        )

    def _calls(self) -> Calls:
        """What does the work here and now."""
        if not self.built:
            self.build()
        if not is_tracing() and keras.backend.backend() != "tensorflow":
            return OnHost(self.core)
        from keras_bpe.layers import in_graph

        if not is_tracing():
            return in_graph.eager_calls(self.core)
        callers.check_string_layer(self)
        freeze(self, "is already part of a traced graph")
        return in_graph.InGraph(self._setup)

    def _check_backend_takes(self, outputs: Any) -> None:
        """A dataset that gives ragged ids fails on PyTorch, with an error that names no cause."""
        tensors = keras.tree.flatten(outputs)
        if keras.backend.backend() == "torch" and any(hasattr(t, "row_splits") for t in tensors):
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
        request = replace(self._request, outputs=names)
        outputs = self._calls().tokenize(texts, text_pair, allowed_special, request, self.dtype)
        if is_tracing() and "token_ids" in names and "padding_mask" not in self._output_names():
            self._note_traced(outputs["token_ids"])
        return outputs

    def _with_mask(self, *names: str) -> tuple[str, ...]:
        return (*names, "padding_mask") if self.return_padding_mask else names

    def _output_names(self) -> tuple[str, ...]:
        return self._request.outputs or self._with_mask("token_ids")

    def _output_shapes(self, input_shape: Sequence[int | None]) -> dict[str, Any]:
        width = self._setup.layout.width
        return self._request.output_shapes(self._output_names(), input_shape, width)

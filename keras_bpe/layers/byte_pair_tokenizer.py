"""The tokenizer layer."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import keras
import numpy as np

from keras_bpe import formats
from keras_bpe.documents import DocumentCodec
from keras_bpe.engines.native import library
from keras_bpe.layers import options
from keras_bpe.layers.autograph import without_autograph
from keras_bpe.layers.engines import Engines
from keras_bpe.layers.explanation import Explanation
from keras_bpe.layers.options import AllowedSpecial
from keras_bpe.layers.vocabulary import VocabularyMethods
from keras_bpe.spec.description import Spec, Template
from keras_bpe.spec.layout import Layout, Side, framed

if TYPE_CHECKING:
    from keras_bpe.engines.graph.frontend import Encode, Frontend

Path = str | os.PathLike[str]


@keras.saving.register_keras_serializable(package="keras_bpe")
class BytePairTokenizer(VocabularyMethods, keras.layers.Layer):
    """Turns strings into the ids of a BPE model, inside the TensorFlow graph.

    Text of any rank gives ids with one more dimension: ragged, or dense with `sequence_length`.
    The constructor makes a tokenizer with GPT-2's pipeline. For a model's own, see
    `from_pretrained`.

    Args:
        vocabulary: A dict from token to id, or the path of a vocab.json.
        merges: The merges in rank order, as `"a b"` or `("a", "b")`, or the path of a merges.txt.
        sequence_length: Truncates and pads each row to this length.
        add_prefix_space: Puts a space before text that starts without one.
        unsplittable_tokens: Tokens of the vocabulary to treat as special.
        dtype: An integer type for ids, or `"string"` for tokens.
        allowed_special: The special tokens that are recognised in text: `"all"`, `"none"` or a
            collection. Use `"none"` for other people's text.
        start_token: Replaces the start token that the model's files name.
        end_token: Likewise for the end token.
        pad_token: Likewise for the pad token. Without one, padding is id 0.
        add_start_token: Starts each row with the start token.
        add_end_token: Ends each row with the end token.
        add_special_tokens: Applies the model's template, such as `<s> text </s>`.
        return_padding_mask: Returns `(ids, mask)`, where the mask is false on padding.
        truncation_side: Where a text loses tokens: `"right"` or `"left"`.
        padding_side: Where padding goes: `"right"` or `"left"`.
        document_codec: How `pack` cuts files into documents: a `DocumentCodec` or its mode.
        engine: What runs the tokenizer: `"graph"`, or `"native"` for the C++ kernel.

    Example:

    >>> vocabulary = {"a": 0, "b": 1, "ab": 2, "<end>": 3}
    >>> tokenizer = BytePairTokenizer(vocabulary, ["a b"], unsplittable_tokens=["<end>"])
    >>> tokenizer(["abba<end>", "b"]).to_list()
    [[2, 1, 0, 3], [1]]
    """

    def __init__(
        self,
        vocabulary: Mapping[str, int] | Path | Spec,
        merges: Sequence[str | Sequence[str]] | Path | None = None,
        sequence_length: int | None = None,
        add_prefix_space: bool = False,
        unsplittable_tokens: Iterable[str] | None = None,
        dtype: Any = "int32",
        *,
        allowed_special: AllowedSpecial = "all",
        start_token: str | None = None,
        end_token: str | None = None,
        pad_token: str | None = None,
        add_start_token: bool = False,
        add_end_token: bool = False,
        add_special_tokens: bool = False,
        return_padding_mask: bool = False,
        truncation_side: Side = "right",
        padding_side: Side = "right",
        document_codec: DocumentCodec | str | None = None,
        engine: str = "graph",
        **kwargs: Any,
    ) -> None:
        super().__init__(dtype=dtype, **kwargs)
        self.supports_jit = False  # XLA has no string ops.
        if engine not in ("graph", "native"):
            raise ValueError(f'engine is "graph" or "native". Received: {engine!r}')

        if isinstance(vocabulary, Spec):
            spec = vocabulary
        elif merges is None:
            raise ValueError(
                "The constructor needs a vocabulary and its merges. For a model's name, folder or "
                "single file, use BytePairTokenizer.from_pretrained."
            )
        else:
            spec = formats.from_vocabulary(vocabulary, merges)
        if unsplittable_tokens is not None:
            unsplittable_tokens = options.token_list("unsplittable_tokens", unsplittable_tokens)
            for token in unsplittable_tokens:
                options.known_id(spec, "unsplittable_tokens", token)
            spec = options.with_specials(spec, unsplittable_tokens)
        if options.flag("add_prefix_space", add_prefix_space):
            spec = options.with_prefix_space(spec, True)
        self._spec = options.with_named_tokens(
            spec, start_token=start_token, end_token=end_token, pad_token=pad_token
        )
        if not isinstance(allowed_special, str):
            allowed_special = options.token_list("allowed_special", allowed_special)

        self.sequence_length = sequence_length
        self.allowed_special = allowed_special
        self.add_start_token = options.flag("add_start_token", add_start_token)
        self.add_end_token = options.flag("add_end_token", add_end_token)
        self.add_special_tokens = options.flag("add_special_tokens", add_special_tokens)
        self.return_padding_mask = options.flag("return_padding_mask", return_padding_mask)
        self.truncation_side = truncation_side
        self.padding_side = padding_side
        self.document_codec = DocumentCodec.of(document_codec)
        self.engine = engine
        options.check_dtype(self._spec, self.dtype)
        self._allowed(None)
        self._layout(pair=False)
        self._engines = Engines(self._spec)
        if engine == "native":
            _ = self._engines.native  # Fails if it is not built, or lacks a step.

    @classmethod
    def from_pretrained(
        cls,
        source: Path,
        *,
        revision: str | None = None,
        encoding: str | None = None,
        pattern: str | None = None,
        special_tokens: Mapping[str, int] | Sequence[str] | None = None,
        **kwargs: Any,
    ) -> Self:
        """Loads a model's tokenizer. Warns where its files contradict each other.

        Args:
            source: A name on huggingface.co, a folder or a file, in any supported format.
            revision: The hub branch, tag or commit.
            encoding: For a tiktoken rank file, the name of a known encoding. Or else:
            pattern: Its split pattern, as a family's name or a regex.
            special_tokens: Its special tokens, with their ids or in order.
            **kwargs: The constructor's options.
        """
        loaded = formats.load(
            source,
            revision=revision,
            encoding=encoding,
            pattern=pattern,
            special_tokens=special_tokens,
        )
        for conflict in loaded.conflicts:
            warnings.warn(conflict, stacklevel=2)
        return cls._from_spec(loaded.spec, **kwargs)

    def save_pretrained(self, folder: Path) -> None:
        """Writes tokenizer.json and tokenizer_config.json, which Hugging Face loads too."""
        formats.save_folder(self._spec, folder)

    def with_special_tokens(self, tokens: Iterable[str] = (), **kwargs: Any) -> Self:
        """Returns a new layer that also has these special tokens. No id moves.

        Tokens that are not in the vocabulary get the next ids. `kwargs` replace this layer's
        options, as in `with_special_tokens(["<pad>"], pad_token="<pad>")`.
        """
        spec = options.with_specials(self._spec, options.token_list("tokens", tokens))
        derived = self._from_spec(spec, **{"dtype": self.dtype, **self._options(), **kwargs})
        if derived._spec is self._spec:
            derived._engines = self._engines
        return derived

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
        encode = self._engines.encoder(self.engine)
        return self._tokenize(encode, texts, text_pair, allowed_special)

    def tokenize_to_numpy(
        self,
        texts: Iterable[str | bytes],
        allowed_special: AllowedSpecial | None = None,
        *,
        threads: int | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns `(ids, offsets)`: text `i` has the int32 ids `ids[offsets[i]:offsets[i + 1]]`.

        It runs on the native engine, with no TensorFlow op. Rows get the layer's special tokens
        and truncation, but no padding.

        Args:
            texts: A list or other iterable of `str` or `bytes`. One alone gives one row.
            allowed_special: Replaces the layer's setting for this call.
            threads: The most threads to use. By default, one for each core.
        """
        return self._engines.native.encode(
            options.text_rows(texts),
            self._engines.tables.allowed_mask(self._allowed(allowed_special)),
            self._layout(pair=False),
            None if threads is None else options.positive("threads", threads),
        )

    @without_autograph
    def tokenize_with_offsets(
        self, texts: Any, allowed_special: AllowedSpecial | None = None, *, text_pair: Any = None
    ) -> tuple[Any, ...]:
        """Returns the ids, and each token's byte start and exclusive end in its original text.

        A token that holds part of a character spans all of it. Padding and templates have 0, 0.
        With `return_padding_mask`, the mask comes fourth.
        """
        encode = self._graph().engine.encode_with_offsets
        return self._tokenize(encode, texts, text_pair, allowed_special)

    @without_autograph
    def pretokenize(self, texts: Any, allowed_special: AllowedSpecial | None = None) -> Any:
        """Returns the pieces that get merged. An added token shows as its placeholder."""
        return self._graph().pretokenize(texts, self._allowed(allowed_special))

    @without_autograph
    def count_tokens(self, texts: Any, allowed_special: AllowedSpecial | None = None) -> Any:
        """Returns how many ids each text gives, before `sequence_length` cuts or pads them."""
        from keras_bpe.engines.graph import budget

        added = len(self._layout(pair=False).fixed_ids)
        return budget.count_tokens(self._graph(), texts, self._allowed(allowed_special), added)

    @without_autograph
    def truncate(
        self, texts: Any, max_tokens: Any, allowed_special: AllowedSpecial | None = None
    ) -> Any:
        """Returns the start of each text, cut between characters to at most `max_tokens`.

        `max_tokens` is one integer, or one for each text. It is counted as by `count_tokens`.
        """
        from keras_bpe.engines.graph import budget

        allowed, added = self._allowed(allowed_special), len(self._layout(pair=False).fixed_ids)
        return budget.truncate(self._graph(), texts, max_tokens, allowed, added)

    def explain(
        self, text: str | bytes, allowed_special: AllowedSpecial | None = None
    ) -> Explanation:
        """Returns a printable table of one text's pieces, placeholders, tokens and ids."""
        if not isinstance(text, str | bytes):
            raise TypeError(f"explain takes one str or bytes. Received: {type(text).__name__}")
        pieces = self._graph().pieces_with_ids(text, self._allowed(allowed_special))
        return Explanation.of(pieces, self._spec.tokens)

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
        options.check_errors(errors)
        return self._graph().detokenize(ids, skip_special_tokens, padding_mask, errors)

    @property
    def add_prefix_space(self) -> bool:
        return options.has_prefix_space(self._spec)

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
            named["allowed_special"] = options.token_list("allowed_special", allowed)
        return super().__call__(texts, **named)

    def call(
        self, texts: Any, allowed_special: AllowedSpecial | None = None, *, text_pair: Any = None
    ) -> Any:
        return self.tokenize(texts, allowed_special, text_pair=text_pair)

    def build(self, input_shape: Any = None) -> None:
        if not hasattr(self, "_hash_tables"):
            self._hash_tables = list(self._engines.graph.hash_tables)  # An export finds them here.

    def compute_output_shape(self, input_shape: Sequence[int | None]) -> Any:
        shape = (*input_shape, self.sequence_length)
        return (shape, shape) if self.return_padding_mask else shape

    def compute_output_spec(
        self, texts: Any, allowed_special: AllowedSpecial | None = None, *, text_pair: Any = None
    ) -> Any:
        self._allowed(allowed_special)
        if texts.dtype != "string":
            raise TypeError(f'Expected text: Input(shape, dtype="string"). Received {texts.dtype}.')
        shape = (*texts.shape, self.sequence_length)
        ragged = texts.ragged or (self.sequence_length is None and len(shape) > 1)
        ids = keras.KerasTensor(shape, self.dtype, ragged=ragged)
        mask = keras.KerasTensor(shape, "bool", ragged=ragged)
        return (ids, mask) if self.return_padding_mask else ids

    def get_config(self) -> dict[str, Any]:
        # The vocabulary is in the config, since `from_config` and `clone_model` get no assets.
        stored = formats.to_config(self._spec)
        return {**super().get_config(), **self._options(), "vocabulary": stored}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        if config.get("engine") == "native" and not library.is_built():
            warnings.warn(
                "This tokenizer was saved with the native engine, which is not built here. It "
                "runs on the graph engine, which gives the same ids.",
                stacklevel=2,
            )
            config = {**config, "engine": "graph"}
        return cls(**{**config, "vocabulary": formats.from_config(config["vocabulary"])})

    @classmethod
    def _from_spec(cls, spec: Spec, add_prefix_space: bool | None = None, **kwargs: Any) -> Self:
        if add_prefix_space is not None:
            spec = options.with_prefix_space(spec, add_prefix_space)
        return cls(spec, **kwargs)

    def _options(self) -> dict[str, Any]:
        allowed = self.allowed_special
        return {
            "sequence_length": self.sequence_length,
            "add_prefix_space": self.add_prefix_space,
            "allowed_special": allowed if isinstance(allowed, str) else list(allowed),
            "add_start_token": self.add_start_token,
            "add_end_token": self.add_end_token,
            "add_special_tokens": self.add_special_tokens,
            "return_padding_mask": self.return_padding_mask,
            "truncation_side": self.truncation_side,
            "padding_side": self.padding_side,
            "document_codec": self.document_codec and self.document_codec.mode,
            "engine": self.engine,
        }

    def _graph(self) -> "Frontend":
        if not hasattr(self, "_hash_tables"):
            self.build()
        return self._engines.graph

    def _tokenize(
        self, encode: "Encode", texts: Any, text_pair: Any, allowed_special: AllowedSpecial | None
    ) -> Any:
        return self._graph().tokenize(
            texts,
            text_pair,
            encode=encode,
            allowed=self._allowed(allowed_special),
            layout=self._layout(pair=text_pair is not None),
            dtype=self.dtype,
            with_mask=self.return_padding_mask,
        )

    def _allowed(self, allowed_special: AllowedSpecial | None) -> frozenset[str] | None:
        setting = self.allowed_special if allowed_special is None else allowed_special
        return options.allowed_tokens(self._spec, setting)

    def _layout(self, pair: bool) -> Layout:
        template = self._spec.template if self.add_special_tokens else Template()
        start_id = options.required_id("start", self.add_start_token, self.start_token_id)
        end_id = options.required_id("end", self.add_end_token, self.end_token_id)
        slots = framed(template.pair if pair else template.single, start_id, end_id)
        sides = self.truncation_side, self.padding_side
        return Layout(slots, self.sequence_length, self.pad_token_id, *sides)

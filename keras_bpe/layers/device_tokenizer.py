"""The tokenizer layer that compiles."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from keras_bpe.core.marker_check import WAYS_ON
from keras_bpe.core.options import AllowedSpecial, allowed_tokens
from keras_bpe.core.tokenizer import Tokenizer, core_of
from keras_bpe.engines.device import inputs
from keras_bpe.engines.device.backends import beside
from keras_bpe.engines.device.engine import DeviceEngine
from keras_bpe.layers import callers
from keras_bpe.layers.byte_pair_tokenizer import BytePairTokenizer
from keras_bpe.layers.shell import Shell
from keras_bpe.spec import checks
from keras_bpe.spec.layout import MAX_SEQUENCE_LENGTH

MAX_BYTES = 2**24

_OPTIONS = (
    "allowed_special",
    "unsplittable_tokens",
    "add_special_tokens",
    "add_start_token",
    "add_end_token",
    "truncation_side",
    "padding_side",
    "pad_with_end_token",
)


@keras.saving.register_keras_serializable(package="keras_bpe")
class DeviceTokenizer(Shell):
    """Turns rows of bytes into a tokenizer's ids, in a compiled step, LiteRT or ONNX.

    It takes `(bytes, lengths)` as `to_bytes` makes them: uint8 `[batch, max_bytes]` and int32
    `[batch]`. It returns a dict of int32 `token_ids` and boolean `padding_mask`, both
    `[batch, sequence_length]`, and `truncated`, which tells for each row whether its bytes or its
    ids did not fit.

    Args:
        tokenizer: The `Tokenizer` or `BytePairTokenizer` whose ids to give.
        max_bytes: The width of the input. Time and memory grow with it.
        sequence_length: Truncates and pads each row to this length.
        app_normalizes: Says that whoever runs an export does the steps of `to_bytes`, such as NFC.
            Without it, a tokenizer that has such steps is not exported. It can be assigned.
        **kwargs: `allowed_special`, `unsplittable_tokens`, `add_special_tokens`, `add_start_token`,
            `add_end_token`, `truncation_side`, `padding_side` and `pad_with_end_token` replace the
            tokenizer's settings. A model with chat markers needs an `allowed_special` other than
            `"auto"`.

    Attributes:
        core: The `Tokenizer` that gives the same ids on the host.

    Example:

    >>> vocabulary = {"a": 0, "b": 1, "ab": 2, "<end>": 3}
    >>> tokenizer = BytePairTokenizer(vocabulary, ["a b"], unsplittable_tokens=["<end>"])
    >>> device = DeviceTokenizer(tokenizer, max_bytes=16, sequence_length=4)
    >>> keras.ops.convert_to_numpy(device(device.to_bytes(["abba<end>"]))["token_ids"]).tolist()
    [[2, 1, 0, 3]]
    """

    def __init__(
        self,
        tokenizer: Tokenizer | BytePairTokenizer,
        max_bytes: int,
        sequence_length: int,
        *,
        app_normalizes: bool = False,
        **kwargs: Any,
    ) -> None:
        chosen = {name: kwargs.pop(name) for name in _OPTIONS if name in kwargs}
        super().__init__(**{"dtype": "int32", **kwargs})
        if self.dtype_policy.name != "int32":
            raise ValueError(f"The ids are int32: cast them. Received: {self.dtype_policy.name}")
        self.max_bytes = checks.integer("max_bytes", max_bytes, 1, MAX_BYTES)
        self.app_normalizes = app_normalizes
        length = checks.integer("sequence_length", sequence_length, 1, MAX_SEQUENCE_LENGTH)
        options = {name: value for name, value in chosen.items() if value is not None}
        options |= {"sequence_length": length, "padding": None, "pad_to_multiple_of": None}
        self._take(core_of(tokenizer).replace(**options))
        self._check_choice(None)
        self._engine = DeviceEngine(self._setup.engines.tables, self._setup.layout)
        self._vectors = [self._add_vector(*entry) for entry in enumerate(self._engine.vectors)]
        self.built = True

    @property
    def sequence_length(self) -> int | None:
        return self.core.sequence_length

    @property
    def app_normalizes(self) -> bool:
        return self._app_normalizes

    @app_normalizes.setter
    def app_normalizes(self, value: bool) -> None:
        self._app_normalizes = checks.flag("app_normalizes", value)

    def to_bytes(
        self, texts: Any, allowed_special: AllowedSpecial | None = None
    ) -> tuple[Any, Any]:
        """Returns the layer's input, after the steps that stay on the host, such as NFC.

        A row that is cut to `max_bytes` keeps its whole length, which is how the layer knows.

        Args:
            texts: A list or array of `str` or `bytes`, which gives NumPy arrays, or a TensorFlow
                string vector, as in `tf.data`. One text gives one row, to be batched later.
            allowed_special: What the layer will be called with, if not its own setting.
        """
        setting = self.core.allowed_special if allowed_special is None else allowed_special
        host, allowed = self._engine.host_steps, allowed_tokens(self._setup.spec, setting)
        prepare = partial(host, allowed=allowed) if host.steps else None
        return inputs.to_bytes(texts, self.max_bytes, self.core.truncation_side, prepare)

    def __call__(
        self, rows: Any, allowed_special: AllowedSpecial | None = None, **kwargs: Any
    ) -> Any:
        self._check(rows)  # Keras's own errors would not name the cause.
        self._check_choice(allowed_special)
        return super().__call__(rows, allowed_special=self._recorded(allowed_special), **kwargs)

    def call(self, rows: Any, *, allowed_special: AllowedSpecial | None = None) -> dict[str, Any]:
        host_steps = self._engine.host_steps.steps
        callers.check_device_layer(() if self.app_normalizes else host_steps)
        vectors = [ops.cast(vector.value, "int32") for vector in self._vectors]
        allowed = self._engine.allowed_vector(self._setup.allowed_mask(allowed_special))
        allowed, data, lengths = (beside(vectors[0], array) for array in (allowed, *rows))
        ids, mask, truncated, _ = self._engine.encode(
            vectors, allowed, ops.cast(data, "uint8"), ops.cast(lengths, "int32")
        )
        return {"token_ids": ids, "padding_mask": mask, "truncated": truncated}

    def compute_output_shape(self, rows_shape: Sequence[Sequence[int | None]]) -> dict[str, Any]:
        shape = (rows_shape[0][0], self.sequence_length)
        return {"token_ids": shape, "padding_mask": shape, "truncated": shape[:1]}

    def compute_output_spec(
        self, rows: Any, *, allowed_special: AllowedSpecial | None = None
    ) -> dict[str, Any]:
        self._setup.allowed_mask(allowed_special)
        return {
            name: keras.KerasTensor(shape, "int32" if name == "token_ids" else "bool")
            for name, shape in self.compute_output_shape([part.shape for part in rows]).items()
        }

    def get_config(self) -> dict[str, Any]:
        core = self.core.get_config()
        return {
            **super().get_config(),
            **{name: core[name] for name in _OPTIONS},
            "tokenizer": core["vocabulary"],
            "max_bytes": self.max_bytes,
            "sequence_length": self.sequence_length,
            "app_normalizes": self.app_normalizes,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        others = dict(config)
        options = {name: others.pop(name) for name in _OPTIONS if name in others}
        stored = others.pop("tokenizer")
        layer = cls(Tokenizer.from_config(options | {"vocabulary": stored}), **others)
        layer._stored_version = stored["version"]  # noqa: SLF001
        return layer

    def save_own_variables(self, store: Any) -> None:
        """Saves nothing: the tables follow from the config, so their layout is free to change."""

    def _check_choice(self, allowed_special: AllowedSpecial | None) -> None:
        if check := self._setup.marker_check(allowed_special):
            raise ValueError(
                f"This model has chat markers, such as {min(check.markers.values())!r}, and a "
                f"compiled step cannot refuse a text that spells one. So choose now. {WAYS_ON}"
            )

    def _add_vector(self, index: int, values: np.ndarray) -> keras.Variable:
        # TensorFlow keeps int32 variables on the host, where a step on a GPU cannot read them.
        dtype = "uint32" if keras.backend.backend() == "tensorflow" else "int32"
        return self.add_weight(
            shape=values.shape,
            initializer=lambda shape, dtype: ops.convert_to_tensor(values.astype(dtype)),
            dtype=dtype,
            trainable=False,
            name=f"table_{index}",
        )

    def _check(self, rows: Any) -> None:
        parts = rows if isinstance(rows, tuple | list) else [rows]
        if len(parts) != 2 or not all(hasattr(part, "dtype") for part in parts):
            raise TypeError(
                f"Expected (bytes, lengths), as to_bytes(texts) gives them. Received: {rows!r:.80}"
            )
        data, lengths = (tuple(part.shape) for part in parts)
        batches = [shape[0] for shape in (data, lengths) if shape and shape[0] is not None]
        if data[1:] != (self.max_bytes,) or len(lengths) != 1 or batches[:1] != batches[-1:]:
            raise ValueError(
                f"Expected bytes of shape (batch, {self.max_bytes}) and lengths of shape (batch,), "
                f"as to_bytes gives them for a list of texts. Received: {data} and {lengths}"
            )
        dtypes = [keras.backend.standardize_dtype(part.dtype) for part in parts]
        if not all(map(keras.backend.is_int_dtype, dtypes)):
            raise TypeError(
                f"Expected uint8 bytes and int32 lengths. Received: {dtypes}. A model needs "
                f'Input(({self.max_bytes},), dtype="uint8") and Input((), dtype="int32").'
            )

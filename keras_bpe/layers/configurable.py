"""How the tokenizer layer's options are read, assigned, replaced and stored."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from keras_bpe.core.options import OPTIONS, SETTINGS
from keras_bpe.core.tokenizer import Tokenizer
from keras_bpe.core.vocabulary import VocabularyMethods, setup_of, with_spec
from keras_bpe.layers.outputs import REQUEST_OPTIONS, Request
from keras_bpe.layers.shell import Shell
from keras_bpe.spec.description import Spec

Layer = TypeVar("Layer", bound="Configurable")

_ROLE_IDS = ("start_token_id", "end_token_id", "pad_token_id")


class Configurable(VocabularyMethods, Shell):
    """A layer that shows the options of its core and its `Request` as attributes.

    A subclass's constructor takes a `Tokenizer` first, and all options by keyword.
    """

    _request: Request

    def replace(self, **kwargs: Any) -> Self:
        """Returns a new layer with these options changed. It shares this one's tables if it can."""
        return self.with_special_tokens(**kwargs)

    def with_special_tokens(self, tokens: Iterable[str] = (), **kwargs: Any) -> Self:
        """Returns a new layer that also has these special tokens. No id moves.

        Tokens that are not in the vocabulary get the next ids. `kwargs` replace this layer's
        options, as in `with_special_tokens(["<pad>"], pad_token="<pad>")`.
        """
        options, others = split_options(kwargs)
        core = self.core.with_special_tokens(tokens, **options)
        layer = with_core(self, core, **others)
        layer._is_trusted_to_pad = self._is_trusted_to_pad and setup_of(core).layout.is_dense  # noqa: SLF001
        return layer

    @property
    def add_prefix_space(self) -> bool:
        return self.core.add_prefix_space

    @property
    def dtype(self) -> str:
        return self.dtype_policy.name

    def get_config(self) -> dict[str, Any]:
        # The vocabulary is in the config, since `from_config` and `clone_model` get no assets.
        return super().get_config() | self.core.get_config() | vars(self._request)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        options, others = split_options(config)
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

    def _with_spec(self, spec: Spec) -> Self:
        return with_core(self, with_spec(self.core, spec))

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


def with_core(layer: Layer, core: Tokenizer, **kwargs: Any) -> Layer:
    """A layer like this one, with another core."""
    # The settings go by keyword too, or else a subclass's own defaults would win.
    own = vars(setup_of(core).settings) | {name: getattr(layer, name) for name in REQUEST_OPTIONS}
    if type(layer).get_config is not Configurable.get_config:  # It has further arguments.
        usual = Configurable.get_config(layer)
        own |= {name: value for name, value in layer.get_config().items() if name not in usual}
    return type(layer)(core, **{"dtype": layer.dtype, **own, **kwargs})


def split_options(kwargs: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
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

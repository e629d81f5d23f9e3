"""The layer with what keras-hub's preprocessors and presets count on."""

import json
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import keras

from keras_bpe.core.options import KERAS_HUB_DEFAULTS, AllowedSpecial
from keras_bpe.core.tokenizer import Tokenizer, core_of
from keras_bpe.core.vocabulary import setup_of
from keras_bpe.formats.atomic import whole_file
from keras_bpe.formats.files import PathLike
from keras_bpe.layers.autograph import without_autograph
from keras_bpe.layers.byte_pair_tokenizer import BytePairTokenizer
from keras_bpe.layers.outputs import Request
from keras_bpe.spec import checks
from keras_bpe.spec.streaming import ERRORS

_LLAMA3_END_TOKENS = ("<|end_of_text|>", "<|eot_id|>")
# keras-hub's Gemma 3 has no row for `<image_soft_token>`, and marks an image's places with `<img>`.
_GEMMA3_IMAGE_TOKENS = {
    "start_of_image_token": ("<start_of_image>",),
    "end_of_image_token": ("<end_of_image>",),
    "image_placeholder": ("<img>", "<image_soft_token>"),
}


@keras.saving.register_keras_serializable(package="keras_bpe")
class KerasHubTokenizer(BytePairTokenizer):
    """A `BytePairTokenizer` to give to keras-hub's preprocessors. It does not import keras-hub.

    It is made as the layer is, or from one by `of`. It has keras-hub's defaults: it adds nothing
    around a text, pads on the right, and recognises every special token. Where TensorFlow is not
    installed, ids come as Python lists.

    Attributes:
        mask_token_id: Only where the model has a mask token.
        end_token2_id: Only for Llama 3: its other end token, at which `generate` stops too.
        image_placeholder: Only for Gemma 3, with the other attributes that its preprocessor reads.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **KERAS_HUB_DEFAULTS | kwargs)
        if self.core.allowed_special == "auto" and "allowed_special" not in kwargs:
            self.allowed_special = "all"
        # keras-hub asks whether these attributes exist, so `None` would not do.
        specials = self._spec.special_ids
        for token in filter(specials.__contains__, _LLAMA3_END_TOKENS):
            if specials[token] != self.end_token_id:
                self.end_token2_id = specials[token]
        for name, tokens in _GEMMA3_IMAGE_TOKENS.items() if "<start_of_image>" in specials else ():
            if known := [token for token in tokens if token in self._spec.literal_tokens]:
                setattr(self, name, known[0])
                setattr(self, f"{name}_id", self.token_to_id(known[0]))

    @property
    def special_token_ids(self) -> list[int]:
        """What `generate` leaves out of its text."""
        ids = [*self.core.special_token_ids, getattr(self, "image_placeholder_id", None)]
        return [id for id in dict.fromkeys(ids) if id is not None]

    @cached_property  # Not a property, so that it can be assigned.
    def mask_token_id(self) -> int:
        if self.core.mask_token_id is None:
            raise AttributeError("This model has no mask token.")
        return self.core.mask_token_id

    @classmethod
    def of(cls, tokenizer: Tokenizer | BytePairTokenizer) -> Self:
        """Leaves out the tokenizer's length, mask and template: a preprocessor does those."""
        core = core_of(tokenizer)
        return cls(
            Tokenizer(setup_of(core).spec, allowed_special=core.allowed_special, engine=core.engine)
        )

    def save_pretrained(self, folder: PathLike) -> None:
        """Writes the model's own template and sides, for which a preprocessor stands in here."""
        Tokenizer(self._spec, allowed_special=self.core.allowed_special).save_pretrained(folder)

    @without_autograph
    def tokenize(
        self, texts: Any, allowed_special: AllowedSpecial | None = None, *, text_pair: Any = None
    ) -> Any:
        wants_more = self._request != Request() or self.return_padding_mask
        if _has_tensorflow() or wants_more or self.dtype == "string":
            return super().tokenize(texts, allowed_special, text_pair=text_pair)
        texts, text_pair = checks.as_python(texts), checks.as_python(text_pair)
        if is_one := isinstance(texts, str | bytes):
            texts, text_pair = [texts], None if text_pair is None else [text_pair]
        rows = self.core.encode_batch(texts, text_pair, allowed_special=allowed_special)
        ids = rows.padded()["token_ids"].tolist() if self._setup.layout.is_dense else rows.to_list()
        return ids[0] if is_one else ids

    def detokenize(
        self,
        ids: Any,
        skip_special_tokens: bool = False,
        padding_mask: Any = None,
        errors: str = "replace",
    ) -> Any:
        """As the layer's, but replaces errors by default, and outside a graph then gives `str`."""
        if not _has_tensorflow() and padding_mask is None:
            return self._decoded(ids, skip_special_tokens, checks.one_of("errors", errors, ERRORS))
        import tensorflow as tf

        texts = super().detokenize(ids, skip_special_tokens, padding_mask, errors)
        if errors == "keep" or not tf.executing_eagerly():
            return texts
        if isinstance(texts, tf.RaggedTensor):
            return keras.tree.map_structure(bytes.decode, texts.to_list())
        nested = texts.numpy().tolist() if texts.shape.rank else texts.numpy()
        return keras.tree.map_structure(bytes.decode, nested)

    def build(self, input_shape: Any = None) -> None:
        if _has_tensorflow():
            super().build()

    def _decoded(self, ids: Any, skip_special_tokens: bool, errors: str) -> Any:
        items = list(map(checks.as_python, checks.as_python(ids)))
        if items and not isinstance(items[0], int):
            return [self._decoded(row, skip_special_tokens, errors) for row in items]
        decode = self.core.decode if errors == "replace" else self.core.decode_bytes
        return decode(items, skip_special_tokens)

    def _check_backend_takes(self, outputs: Any) -> None:
        """A preprocessor pads the ids."""

    def save_to_preset(self, preset_dir: PathLike) -> None:
        """Writes the preset's tokenizer.json, which holds the whole tokenizer."""
        config = keras.saving.serialize_keras_object(self)
        config.pop("build_config", None)
        with whole_file(Path(preset_dir, "tokenizer.json")) as draft:
            draft.write_text(json.dumps(config), "utf-8")


def _has_tensorflow() -> bool:
    return find_spec("tensorflow") is not None

"""The layer with what keras-hub's preprocessors and presets count on."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import keras

from keras_bpe.core.options import KERAS_HUB_DEFAULTS
from keras_bpe.core.tokenizer import Tokenizer, core_of
from keras_bpe.core.vocabulary import setup_of
from keras_bpe.layers.autograph import without_autograph
from keras_bpe.layers.byte_pair_tokenizer import BytePairTokenizer
from keras_bpe.layers.calls import is_tracing
from keras_bpe.layers.on_host import OnHost
from keras_bpe.plumbing.addresses import PathLike
from keras_bpe.plumbing.atomic import whole_file

_LLAMA3_END_TOKENS = ("<|end_of_text|>", "<|eot_id|>")
_LLAMA3_HEADER_TOKENS = ("<|start_header_id|>", "<|end_header_id|>")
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
    around a text, pads on the right, and recognises every special token.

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
        if "<start_of_image>" not in specials:
            return
        for name, tokens in _GEMMA3_IMAGE_TOKENS.items():
            if known := [token for token in tokens if token in self._spec.literal_tokens]:
                setattr(self, name, known[0])
                setattr(self, f"{name}_id", self.token_to_id(known[0]))

    @property
    def special_token_ids(self) -> list[int]:
        """Those with a role, which `generate` leaves out of its text. Markers stay in it."""
        roles = ["start_token", "end_token", "end_token2", "mask_token", *_GEMMA3_IMAGE_TOKENS]
        ids = [getattr(self, f"{role}_id", None) for role in roles]
        ids += [self._setup.pad_id, *map(self._spec.special_ids.get, _LLAMA3_HEADER_TOKENS)]
        return [id for id in dict.fromkeys(ids) if id is not None]

    @property
    def special_tokens(self) -> list[str]:
        return list(map(self.id_to_token, self.special_token_ids))

    @cached_property  # Not a property, so that it can be assigned.
    def mask_token_id(self) -> int:
        if self.core.mask_token_id is None:
            raise AttributeError("This model has no mask token.")
        return self.core.mask_token_id

    @classmethod
    def from_pretrained(cls, source: PathLike, **kwargs: Any) -> Self:
        """Leaves out the length and padding that it was saved with: a preprocessor does those."""
        ragged = dict.fromkeys(["sequence_length", "padding", "pad_to_multiple_of"])
        return super().from_pretrained(source, **ragged | kwargs)

    @classmethod
    def of(cls, tokenizer: Tokenizer | BytePairTokenizer) -> Self:
        """Leaves out the tokenizer's length, mask and template: a preprocessor does those."""
        core = core_of(tokenizer)
        kept = "allowed_special", "unsplittable_tokens", "engine"
        return cls(Tokenizer(setup_of(core).spec, **{name: getattr(core, name) for name in kept}))

    def save_pretrained(self, folder: PathLike) -> None:
        """Writes the model's own template and sides, for which a preprocessor stands in here."""
        Tokenizer(self._spec, allowed_special=self.core.allowed_special).save_pretrained(folder)

    @without_autograph
    def detokenize(
        self,
        ids: Any,
        skip_special_tokens: bool = False,
        padding_mask: Any = None,
        errors: str = "replace",
    ) -> Any:
        """As the layer's, but replaces errors by default, and outside a graph then gives `str`."""
        if errors != "replace" or is_tracing() or keras.backend.is_keras_tensor(ids):
            return super().detokenize(ids, skip_special_tokens, padding_mask, errors)
        return OnHost(self.core).detokenize(ids, skip_special_tokens, padding_mask, errors)

    def _check_backend_takes(self, outputs: Any) -> None:
        """A preprocessor pads the ids."""

    def save_to_preset(self, preset_dir: PathLike) -> None:
        """Writes the preset's tokenizer.json, which holds the whole tokenizer."""
        config = keras.saving.serialize_keras_object(self)
        config.pop("build_config", None)
        with whole_file(Path(preset_dir, "tokenizer.json")) as draft:
            draft.write_text(json.dumps(config), "utf-8")

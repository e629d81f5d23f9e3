"""Gives what release 0.1 stored the meaning that it had. No other code knows its defaults."""

from collections.abc import Mapping
from typing import Any

from keras_bpe.core.options import AllowedSpecial
from keras_bpe.spec import checks
from keras_bpe.spec.description import Spec

_FIRST_VERSION_OF_0_2 = 4
_DEFAULTS_OF_0_1 = {
    "add_special_tokens": False,
    "truncation_side": "right",
    "padding_side": "right",
    "pad_with_end_token": False,
    "allowed_special": "all",
}


def options(stored: Mapping[str, Any], version: int, spec: Spec) -> dict[str, Any]:
    """The options that were stored beside a tokenizer of this version, as they are spelled now."""
    if version >= _FIRST_VERSION_OF_0_2:
        return dict(stored)
    explicit = _DEFAULTS_OF_0_1 | dict(stored)
    return explicit | {"allowed_special": allowance(explicit["allowed_special"], version, spec)}


def allowance(allowed_special: Any, version: int, spec: Spec) -> AllowedSpecial | None:
    """In 0.1, the markers that are not special matched whatever was allowed."""
    if version >= _FIRST_VERSION_OF_0_2 or allowed_special in (None, "all", "auto"):
        return allowed_special
    markers = [marker for marker in spec.marker_ids if marker not in spec.special_ids]
    if allowed_special == "none":
        return markers or "none"
    return [*checks.token_list("allowed_special", allowed_special), *markers]


def chat_options(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a `ChatEncoder`. In 0.1 it took roles and replies as they came, and cut text."""
    if "cut_text" in stored:
        return dict(stored)
    template = stored["template"] | {"exact_roles": True}
    return {**stored, "template": template, "trusted_roles": (), "cut_text": True}

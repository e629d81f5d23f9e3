"""Checks the layer's options against a Spec, and applies those that change it."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from keras_bpe.spec import steps
from keras_bpe.spec.description import AddedToken, Spec

AllowedSpecial = str | Iterable[str]


def token_list(name: str, tokens: Iterable[str]) -> list[str]:
    if isinstance(tokens, str):
        raise TypeError(f"{name} is a collection of strings, such as [{tokens!r}].")
    if isinstance(tokens, Mapping):
        raise TypeError(
            f"{name} is a collection of strings, not a dict. To give a token a role, call "
            'with_special_tokens(["<pad>"], pad_token="<pad>").'
        )
    if hasattr(tokens, "get_shape"):
        raise TypeError(
            f"{name} is a collection of strings, not a tensor. On a dataset with labels, map "
            "lambda text, label: (tokenizer(text), label)."
        )
    if not isinstance(tokens, Iterable):
        raise TypeError(f"{name} is a collection of strings. Received: {tokens!r}")
    listed = list(tokens)
    for token in listed:
        if not isinstance(token, str):
            raise TypeError(f"{name} is a collection of strings. It holds {token!r}.")
    # A set's order differs from run to run, and the order can decide ids.
    return sorted(listed) if isinstance(tokens, set | frozenset) else listed


def text_rows(texts: Iterable[str | bytes]) -> Iterable[str | bytes]:
    if isinstance(texts, np.ndarray):
        texts = texts.tolist()
    if isinstance(texts, str | bytes):
        return [texts]
    if isinstance(texts, Mapping) or not isinstance(texts, Iterable):
        raise TypeError(
            "Expected a list or other iterable of str or bytes, such as one column of a batch. "
            f"Received {type(texts).__name__}: {texts!r:.80}"
        )
    return texts


def with_specials(spec: Spec, tokens: Iterable[str]) -> Spec:
    """Makes `tokens` special. One that is added already keeps its other flags."""
    added = {token.content: token for token in spec.added_tokens}
    new = [
        replace(added.get(token, AddedToken(token)), special=True)
        for token in tokens
        if token not in spec.special_ids
    ]
    return spec.with_added_tokens(new) if new else spec


def known_id(spec: Spec, name: str, token: str) -> int:
    if not isinstance(token, str):
        raise TypeError(f"{name} is a token's text, such as '</s>'. Received: {token!r}")
    if token not in spec.ids:
        raise ValueError(
            f"{name} names {token!r}, which is not in the vocabulary. Check its spelling, or give "
            f"it a new id with tokenizer.with_special_tokens([{token!r}])."
        )
    return spec.ids[token]


def with_named_tokens(spec: Spec, **tokens: str | None) -> Spec:
    """Takes `start_token=`, `end_token=` and `pad_token=`. `None` keeps what the Spec has."""
    ids = {
        name.replace("_token", "_id"): known_id(spec, name, token)
        for name, token in tokens.items()
        if token is not None
    }
    return replace(spec, **ids) if ids else spec  # type: ignore[arg-type]


def has_prefix_space(spec: Spec) -> bool:
    return steps.PrefixSpace() in spec.pre_tokenizers


def with_prefix_space(spec: Spec, wanted: bool) -> Spec:
    if wanted == has_prefix_space(spec):
        return spec
    if not spec.model.byte_level:
        raise ValueError(
            "add_prefix_space is for byte-level tokenizers. This one's files say whether it adds "
            "a space, so leave the option out."
        )
    others = tuple(step for step in spec.pre_tokenizers if step != steps.PrefixSpace())
    return replace(spec, pre_tokenizers=(steps.PrefixSpace(), *others) if wanted else others)


def allowed_tokens(spec: Spec, allowed_special: AllowedSpecial) -> frozenset[str] | None:
    """The special tokens that may match, or `None` for all."""
    if isinstance(allowed_special, str):
        if allowed_special not in ("all", "none"):
            raise ValueError(
                f'allowed_special is "all", "none" or a collection of special tokens, such as '
                f"[{allowed_special!r}]. Received: {allowed_special!r}"
            )
        return None if allowed_special == "all" else frozenset()
    allowed = frozenset(token_list("allowed_special", allowed_special))
    if unknown := sorted(allowed.difference(spec.special_ids)):
        raise ValueError(
            f"allowed_special names {unknown}, but only special tokens can be allowed. See "
            "tokenizer.special_tokens, or declare more with unsplittable_tokens."
        )
    return allowed


def flag(name: str, value: bool) -> bool:
    if value not in (True, False):
        raise TypeError(f"{name} is True or False. Received: {value!r}")
    return bool(value)


def positive(name: str, value: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 1:
        raise ValueError(f"{name} is a positive integer. Received: {value!r}")
    return int(value)


def check_errors(errors: str) -> None:
    if errors not in ("keep", "replace"):
        raise ValueError(f'errors is "keep" or "replace". Received: {errors!r}')


def check_dtype(spec: Spec, dtype: str) -> None:
    if dtype == "string":
        return
    if not dtype.startswith(("int", "uint")):
        raise ValueError(f'dtype is an integer type or "string". Received: {dtype!r}')
    if np.iinfo(dtype).max < len(spec.tokens) - 1:
        raise ValueError(
            f'dtype={dtype!r} cannot hold ids up to {len(spec.tokens) - 1}. Use "int32".'
        )


def required_id(role: str, wanted: bool, id: int | None) -> int | None:
    if wanted and id is None:
        raise ValueError(
            f"add_{role}_token is set, but this tokenizer has no {role} token. Pass {role}_token."
        )
    return id if wanted else None

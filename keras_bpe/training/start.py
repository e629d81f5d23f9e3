"""The tokenizer that training starts from: bare bytes or an existing one, and the specials."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from keras_bpe.core.tokenizer import Tokenizer, core_of
from keras_bpe.core.vocabulary import setup_of
from keras_bpe.formats.conventions import usual_id
from keras_bpe.spec import checks, steps
from keras_bpe.spec.alphabet import BYTE_LETTERS
from keras_bpe.spec.description import AddedToken, Slot, Spec, Template
from keras_bpe.spec.model import Model
from keras_bpe.spec.patterns import DEEPSEEK_WORDS, DIGIT, PATTERNS
from keras_bpe.training.likeness import untrained

_DEFAULT_SPECIALS = ("<|endoftext|>",)

FAMILIES = {
    **{name: (pattern,) for name, pattern in PATTERNS.items()},
    "digits": (DIGIT, PATTERNS["gpt2"]),
    "deepseek": (r"\p{N}{1,3}", "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+", DEEPSEEK_WORDS),
}


def starting_point(
    pattern: str | None, special_tokens: Iterable[str] | None, base: Any, like: Any = None
) -> Spec:
    """`base` is a tokenizer to continue, and `like` one to resemble. Each may be a name or path."""
    model = like if base is None else base
    if special_tokens is None:
        special_tokens = _DEFAULT_SPECIALS if model is None else ()
    specials = checks.token_list("special_tokens", special_tokens)
    if model is None:
        return from_bytes("gpt2" if pattern is None else pattern, specials)
    if base is not None and like is not None:
        raise ValueError(
            "continue_from keeps a tokenizer's vocabulary, and like learns a new one. Give one of "
            "them."
        )
    if pattern is not None:
        kind = "that is continued keeps its own" if like is None else "like another has the other's"
        raise ValueError(f"A tokenizer {kind} split. Leave out pattern.")
    spec = _spec_of(model)
    return from_tokenizer(spec if like is None else untrained(spec), specials)


def from_bytes(pattern: str, special_tokens: Sequence[str]) -> Spec:
    """The special tokens in their order, then the 256 bytes in theirs."""
    _check_specials(special_tokens, ordinary=set(BYTE_LETTERS))
    ids = {token: id for id, token in enumerate([*special_tokens, *BYTE_LETTERS])}
    spec = Spec(Model.from_pairs(ids, []), pre_tokenizers=_splits(pattern))
    spec = _with_specials(spec, special_tokens)
    if (separator := spec.role_ids.get("sep_token", spec.end_id)) is None:
        return spec
    return replace(spec, template=Template(pair=(Slot("A"), Slot(separator), Slot("B", 1))))


def from_tokenizer(base: Spec, special_tokens: Sequence[str]) -> Spec:
    """`base`, and after its last id the special tokens that it lacks."""
    _check_specials(special_tokens, ordinary=base.ids.keys() - base.special_ids.keys())
    return _with_specials(base, special_tokens)


def _spec_of(model: Any) -> Spec:
    is_named = isinstance(model, str | os.PathLike)
    spec = setup_of(Tokenizer.from_pretrained(model) if is_named else core_of(model)).spec
    if spec.model.affixes.used:
        raise ValueError(
            "Training does not continue from a tokenizer whose tokens mark their place in a word, "
            "as CLIP's do, nor make one like it. Choose another, or train a new one."
        )
    return spec


def _splits(pattern: str) -> tuple[steps.Split, ...]:
    # A bare word is far more likely a misspelled name than a regex.
    if not isinstance(pattern, str) or (
        pattern not in FAMILIES and re.fullmatch(r"(\w[\w.-]*)?", pattern)
    ):
        raise ValueError(
            f"pattern is a regex, or one of {', '.join(FAMILIES)}. Received: {pattern!r}"
        )
    return tuple(map(steps.Split, FAMILIES.get(pattern, (pattern,))))


def _check_specials(tokens: Sequence[str], ordinary: set[str]) -> None:
    checks.single_tokens(tokens)
    seen = set()
    for token in tokens:
        if not token:
            raise ValueError("special_tokens holds an empty string. Remove it.")
        if token in seen:
            raise ValueError(f"special_tokens holds {token!r} twice. List each once.")
        if token in ordinary:
            raise ValueError(
                f"The special token {token!r} is an ordinary token already, so plain text would "
                f"give its id. Spell it otherwise, such as '<|{token}|>'."
            )
        seen.add(token)


def _with_specials(spec: Spec, tokens: Sequence[str]) -> Spec:
    spec = spec.with_added_tokens(AddedToken(t) for t in tokens if t not in spec.special_ids)
    given = [spec.ids[token] for token in tokens]
    roles: dict[str, Any] = {
        f"{role}_id": id
        for role in ("start", "end", "pad", "unknown")
        if (id := usual_id(spec, role)) in given and getattr(spec, f"{role}_id") is None
    }
    others = {
        f"{role}_token": id
        for role in ("sep", "cls", "mask")
        if (id := usual_id(spec, role)) is not None and id in given
    }
    preferences = replace(spec.preferences, other_roles={**others, **spec.preferences.other_roles})
    return replace(spec, **roles, preferences=preferences)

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
from keras_bpe.spec.description import AddedToken, Spec
from keras_bpe.spec.model import Model
from keras_bpe.spec.patterns import DEEPSEEK_WORDS, DIGIT, PATTERNS

_DEFAULT_SPECIALS = ("<|endoftext|>",)

FAMILIES = {
    **{name: (pattern,) for name, pattern in PATTERNS.items()},
    "digits": (DIGIT, PATTERNS["gpt2"]),
    "deepseek": (r"\p{N}{1,3}", "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+", DEEPSEEK_WORDS),
}


def starting_point(pattern: str | None, special_tokens: Iterable[str] | None, base: Any) -> Spec:
    """`base` is a tokenizer to continue, its name, folder or file, or `None`."""
    if special_tokens is None:
        special_tokens = _DEFAULT_SPECIALS if base is None else ()
    specials = checks.token_list("special_tokens", special_tokens)
    if base is None:
        return from_bytes("gpt2" if pattern is None else pattern, specials)
    if pattern is not None:
        raise ValueError("A tokenizer that is continued keeps its own split. Leave out pattern.")
    core = Tokenizer.from_pretrained(base) if isinstance(base, str | os.PathLike) else core_of(base)
    return from_tokenizer(setup_of(core).spec, specials)


def from_bytes(pattern: str, special_tokens: Sequence[str]) -> Spec:
    """The special tokens in their order, then the 256 bytes in theirs."""
    _check_specials(special_tokens, ordinary=set(BYTE_LETTERS))
    ids = {token: id for id, token in enumerate([*special_tokens, *BYTE_LETTERS])}
    spec = Spec(Model.from_pairs(ids, []), pre_tokenizers=_splits(pattern))
    return _with_specials(spec, special_tokens)


def from_tokenizer(base: Spec, special_tokens: Sequence[str]) -> Spec:
    """`base`, and after its last id the special tokens that it lacks."""
    if base.model.affixes.used:
        raise ValueError(
            "Training does not continue from a tokenizer whose tokens mark their place in a word, "
            "as CLIP's do. Choose another, or train a new one."
        )
    _check_specials(special_tokens, ordinary=base.ids.keys() - base.special_ids.keys())
    return _with_specials(base, special_tokens)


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
    checks.no_slips(tokens)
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
    return replace(spec, **roles)

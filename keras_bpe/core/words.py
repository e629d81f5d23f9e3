"""Adds ordinary words to a vocabulary, and checks that they work."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

from keras_bpe.engines.choice import Engines
from keras_bpe.spec import checks, steps
from keras_bpe.spec.description import AddedToken, Spec
from keras_bpe.spec.plain import normalize

_BY_MERGES = "To make it a token by merges, use train(..., continue_from=..., forced_tokens=...)."


def with_words(old: Engines, words: list[str]) -> Spec:
    spec, words = old.tables.spec, list(dict.fromkeys(words))
    if controls := [word for word in words if word in spec.control_ids]:
        raise ValueError(f"{controls[0]!r} is a special token or a chat marker. Leave it out.")
    if not (words := _needed(words, spec)):
        return spec
    checks.single_tokens(words)
    tokens = [_added_token(word, spec) for word in words]
    new = spec.with_added_tokens(tokens)
    if tokens[0].verbatim:  # Only entries of the model can be saved as such.
        new = replace(new, model=replace(new.model, tokens=new.tokens))
    _check(words, [new.ids[token.content] for token in tokens], old, Engines(new))
    return new


def _needed(words: list[str], spec: Spec) -> list[str]:
    """A word that is one token already stays as it is, or it would be cut out of longer tokens.

    But GPT-2's ` kernels` is needed beside `kernels`, which would otherwise be cut out of it.
    """
    rows = zip(words, Engines(spec.within_a_text()).ids(words).to_list(), strict=True)
    new = {word for word, ids in rows if len(ids) != 1 or ids[0] == spec.model.unknown_id}
    return [word for word in words if word in new or not new.isdisjoint(_parts(word))]


def _parts(word: str) -> Iterator[str]:
    return (word[start:end] for start, end in combinations(range(len(word) + 1), 2))


def _added_token(word: str, spec: Spec) -> AddedToken:
    """As transformers adds it. But Llama 2 would put its `▁` before the token's own text too."""
    if not any(isinstance(step, steps.Prepend) for step in spec.normalizers):
        return AddedToken(word, special=False, normalized=True)
    content = normalize(word, spec.within_a_text().normalizers)
    return AddedToken(content, special=False, normalized=True, verbatim=True)


def _check(words: list[str], ids: list[int], old: Engines, new: Engines) -> None:
    markers = new.tables.spec.marker_ids.values()
    texts = [f"a {word} b({word})" for word in words]
    rows = new.ids(words), new.ids(texts), old.ids(texts)
    results = zip(*(one.to_list() for one in rows), strict=True)
    for word, id, text, (alone, after, before) in zip(words, ids, texts, results, strict=True):
        if id in markers:
            raise ValueError(
                f"The chat template writes {word!r}, which would make it a marker. For that, use "
                "with_special_tokens."
            )
        if id not in alone + after:
            raise ValueError(
                f"No text would give {word!r}, since another added token matches within it, or "
                "reads the same once it is normalized. Leave it out."
            )
        decoded = new.direct().decode(after, False, True)
        if decoded not in (text, old.direct().decode(before, False, True)):
            advice = "" if new.tables.spec.model.affixes.used else f" {_BY_MERGES}"
            raise ValueError(
                f"With {word!r} as an added token, this tokenizer would decode {text!r} as "
                f"{decoded!r}. Give plain text, not a vocabulary's spelling of it.{advice}"
            )

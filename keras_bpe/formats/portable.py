"""Restates a Spec with the means that tokenizer.json has, or refuses it. The ids stay the same."""

from collections import Counter
from dataclasses import replace
from itertools import count, pairwise
from typing import NoReturn

from keras_bpe.spec import steps
from keras_bpe.spec.alphabet import unspell
from keras_bpe.spec.description import AddedToken, Spec
from keras_bpe.spec.plain import normalize, split
from keras_bpe.spec.regex import escape


def portable(spec: Spec) -> Spec:
    return _without_verbatim_tokens(_with_ids_pinned(spec))


def _with_ids_pinned(spec: Spec) -> Spec:
    """Moves added tokens into the vocabulary where Hugging Face's counting would miss their ids."""
    spec = replace(spec, added_tokens=tuple(sorted(spec.added_tokens, key=lambda t: t.id or 0)))
    outside = [token for token in spec.added_tokens if token.content not in spec.model.ids]
    counted = count(len(spec.model.ids))
    if all(token.id == next(counted) for token in outside):
        return spec
    for token in outside:
        if _would_be_looked_up(token, spec):
            _refuse(
                token.content, "its id follows a gap, and as a vocabulary entry it matches more"
            )
    return replace(spec, model=replace(spec.model, tokens=spec.tokens))


def _would_be_looked_up(token: AddedToken, spec: Spec) -> bool:
    """Whether a vocabulary entry could catch text that the added token leaves alone."""
    content = token.content
    data = unspell(content) if spec.model.byte_level else content.encode()
    if data is None or not (len(content) == 1 or spec.model.ignore_merges):
        return False
    text = data.decode("utf-8", "surrogateescape")
    splits = (step for step in spec.pre_tokenizers if isinstance(step, steps.Split))
    if len(content) > 1 and any(split(text, step) != [text] for step in splits):
        return False
    return text != content or token.single_word or bool(spec.normalizers and not token.normalized)


def _without_verbatim_tokens(spec: Spec) -> Spec:
    """Hugging Face normalizes a token's content, so that a Prepend would become part of it.

    Such tokens are cut out by a Split instead, and found by looking whole pieces up.
    """
    verbatim = [token for token in spec.added_tokens if token.normalized and token.verbatim]
    if all(normalize(token.content, spec.normalizers) == token.content for token in verbatim):
        return spec
    _check_can_be_split_out(verbatim, spec)
    contents = sorted((token.content for token in verbatim), key=len, reverse=True)
    # No space is left after the normalizers, so a space can mark a cut.
    cuts = (steps.Replace(escape(a + b), f"{a} {b}") for a, b in _harmless_cuts(spec, contents))
    alternatives = "|".join(escape(content) for content in contents if " " not in content)
    return replace(
        spec,
        model=replace(spec.model, ignore_merges=True),
        added_tokens=tuple(token for token in spec.added_tokens if not token.normalized),
        normalizers=(*spec.normalizers, *cuts),
        pre_tokenizers=(steps.Split(" ", "Removed"), steps.Split(alternatives or " ")),
    )


def _check_can_be_split_out(verbatim: list[AddedToken], spec: Spec) -> None:
    spaceless = spec.normalizers[-1] == steps.Replace(" ", "▁")
    if not spaceless or spec.pre_tokenizers or spec.model.byte_level or spec.model.ignore_merges:
        _refuse(verbatim[0].content, "a verbatim token needs SentencePiece's own pipeline")
    for token in spec.added_tokens:
        id = spec.model.ids.get(token.content)
        piece = AddedToken(token.content, id, special=False, normalized=True, verbatim=True)
        if token.normalized and token != piece:
            _refuse(token.content, "it is matched along with SentencePiece's user-defined pieces")


def _harmless_cuts(spec: Spec, kept_whole: list[str]) -> list[tuple[str, str]]:
    """Pairs of characters to cut between, so that no piece spells an entry such as `<0x41>`.

    No merge crosses them, and one is in each token that the merges never give.
    """
    model = spec.model
    tokens = model.tokens
    parts = zip(model.merges.left.tolist(), model.merges.right.tolist(), strict=True)
    joined = {(tokens[left][-1], tokens[right][0]) for left, right in parts}
    joined.update(*map(pairwise, kept_whole))
    wanted = {tokens[id] for id in model.merges.result.tolist()}.union(kept_whole)

    # A cut between two unknown characters would keep them from sharing a token.
    def is_harmless(pair: tuple[str, str]) -> bool:
        known = model.byte_fallback or any(character in model.ids for character in pair)
        return known and pair not in joined and " " not in pair

    options = {
        token: list(filter(is_harmless, pairwise(token)))
        for token in tokens
        if len(token) > 1 and token not in wanted
    }
    cuts = []
    while options:
        if stuck := [token for token, pairs in options.items() if not pairs]:
            _refuse(stuck[0], "beside user-defined pieces, text that spells it would get its id")
        [(cut, _)] = Counter(pair for pairs in options.values() for pair in pairs).most_common(1)
        cuts.append(cut)
        options = {token: pairs for token, pairs in options.items() if cut not in pairs}
    return cuts


def _refuse(token: str, reason: str) -> NoReturn:
    raise ValueError(
        f"The token {token!r} cannot be written to tokenizer.json with the same ids: {reason}. "
        "Keep the original file, or save the layer in a .keras file."
    )

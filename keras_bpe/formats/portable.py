"""Restates a Spec with the means that tokenizer.json has, or refuses it. The ids stay the same."""

from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace
from itertools import count, pairwise, takewhile
from typing import NoReturn

from keras_bpe.formats.word_patterns import WordSplit, pattern_of, words_in
from keras_bpe.spec import steps
from keras_bpe.spec.alphabet import unspell
from keras_bpe.spec.description import AddedToken, Spec
from keras_bpe.spec.plain import normalize, split
from keras_bpe.spec.regex import escape

_AT_CUTS = steps.Split(" ", "Removed")


def portable(spec: Spec) -> Spec:
    return _without_verbatim_tokens(_with_ids_pinned(spec))


def with_words_restored(spec: Spec) -> Spec:
    """Makes the words of a `WordSplit` added tokens again, of which engines take any number."""
    if not (spec.pre_tokenizers and isinstance(last := spec.pre_tokenizers[-1], WordSplit)):
        return spec
    words, model = words_in(last.pattern), spec.model
    added = {token.content for token in spec.added_tokens}
    if not (
        spec.pre_tokenizers == (_AT_CUTS, last)
        and model.ignore_merges
        and not model.byte_level
        and not any(token.normalized for token in spec.added_tokens)
        and all(word in model.ids and word not in added and " " not in word for word in words)
    ):
        return replace(spec, pre_tokenizers=(*spec.pre_tokenizers[:-1], steps.Split(last.pattern)))
    tokens = (_verbatim(word, spec) for word in sorted(words, key=model.ids.__getitem__))
    restored = replace(spec, pre_tokenizers=(_AT_CUTS,)).with_added_tokens(tokens)
    # The cuts and the look-ups can go as well, if they are just those that saving adds.
    original = replace(
        restored,
        model=replace(model, ignore_merges=False),
        normalizers=(
            *takewhile(lambda step: step != steps.MARK_SPACES, spec.normalizers),
            steps.MARK_SPACES,
        ),
        pre_tokenizers=(),
    )
    with suppress(ValueError):
        saved = _without_verbatim_tokens(original)
        if (saved.normalizers, saved.pre_tokenizers) == (spec.normalizers, spec.pre_tokenizers):
            return original
    return restored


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
    contents = [token.content for token in verbatim if " " not in token.content]
    # No space is left after the normalizers, so a space can mark a cut.
    cuts = (steps.Replace(escape(a + b), f"{a} {b}") for a, b in _harmless_cuts(spec, contents))
    return replace(
        spec,
        model=replace(spec.model, ignore_merges=True),
        added_tokens=tuple(token for token in spec.added_tokens if not token.normalized),
        normalizers=(*spec.normalizers, *cuts),
        pre_tokenizers=(_AT_CUTS, WordSplit(pattern_of(contents))) if contents else (_AT_CUTS,),
    )


def _check_can_be_split_out(verbatim: list[AddedToken], spec: Spec) -> None:
    spaceless = spec.normalizers[-1] == steps.MARK_SPACES
    if not spaceless or spec.pre_tokenizers or spec.model.byte_level or spec.model.ignore_merges:
        _refuse(verbatim[0].content, "a verbatim token needs SentencePiece's own pipeline")
    for token in spec.added_tokens:
        if token.normalized and token != _verbatim(token.content, spec):
            _refuse(token.content, "it is matched along with SentencePiece's user-defined pieces")


def _verbatim(content: str, spec: Spec) -> AddedToken:
    id = spec.model.ids.get(content)
    return AddedToken(content, id, special=False, normalized=True, verbatim=True)


def _harmless_cuts(spec: Spec, kept_whole: list[str]) -> list[tuple[str, str]]:
    """Texts to cut between, so that no piece spells an entry such as `<0x41>`.

    No merge or word crosses them, and one is in each token that the merges never give.
    """
    model = spec.model
    tokens = model.tokens
    parts = zip(model.merges.left.tolist(), model.merges.right.tolist(), strict=True)
    merged = {(tokens[left][-1], tokens[right][0]) for left, right in parts}
    wanted = {tokens[id] for id in model.merges.result.tolist()}.union(kept_whole)
    halves = defaultdict(list)
    for word in kept_whole:
        for at, pair in enumerate(pairwise(word), 1):
            halves[pair].append((word[:at], word[at:]))

    def is_harmless(left: str, right: str) -> bool:
        pair = left[-1], right[0]
        # A cut between two unknown characters would keep them from sharing a token.
        known = model.byte_fallback or any(character in model.ids for character in pair)
        crossings = (
            (head.endswith(left) or left.endswith(head))
            and (tail.startswith(right) or right.startswith(tail))
            for head, tail in halves.get(pair, ())
        )
        return known and pair not in merged and " " not in pair and not any(crossings)

    def cuts_in(token: str) -> list[tuple[str, str]]:
        """One between two characters serves many tokens. But beside `<span>`, `<s>` needs more."""
        narrow = [cut for cut in pairwise(token) if is_harmless(*cut)]
        wide = ((token[:at], token[at:]) for at in range(1, len(token)))
        return narrow or [cut for cut in wide if is_harmless(*cut)]

    options = {token: cuts_in(token) for token in tokens if len(token) > 1 and token not in wanted}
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

"""The plain encoder: slow, short, and the definition of what every engine must give.

Invalid bytes travel through it as lone surrogates, one character each.
"""

from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import assert_never

from keras_bpe.spec import steps, unicode_forms
from keras_bpe.spec.affixes import CONTINUES, ENDS
from keras_bpe.spec.alphabet import spell, unspell
from keras_bpe.spec.characters import WHITESPACE_CHARACTERS, word_characters
from keras_bpe.spec.description import AddedToken, Spec
from keras_bpe.spec.model import Merges
from keras_bpe.spec.regex import compile_regex, escape
from keras_bpe.spec.rewrite_tables import table_of
from keras_bpe.spec.streaming import Stream, StreamRules

MergeLookup = dict[tuple[int, int], tuple[int, int]]


class PlainEncoder:
    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._raw_tokens = searched_tokens(spec, normalized=False)
        self._normalized_tokens = searched_tokens(spec, normalized=True)
        self._merges = merge_lookup(spec.model.merges)

    def encode(self, text: str | bytes, allowed: Container[str] | None = None) -> list[int]:
        """Returns the ids of `text`, matching the control tokens in `allowed`, or all of them."""
        ids = []
        for piece in self.pieces(text, allowed):
            ids += self.merge(piece) if isinstance(piece, str) else [self._spec.ids[piece.content]]
        return ids

    def decode(self, ids: Iterable[int]) -> bytes:
        stream = Stream(StreamRules.of(self._spec, skip_special_tokens=False, errors="keep"))
        return stream.push(ids) + stream.finish()

    def pieces(
        self, text: str | bytes, allowed: Container[str] | None = None
    ) -> Iterator[str | AddedToken]:
        """Yields the added tokens of `text`, and the normalized and split text between them."""
        if isinstance(text, bytes):
            text = text.decode("utf-8", "surrogateescape")
        at_start = True
        rejected = (
            () if allowed is None else {t for t in self._spec.control_ids if t not in allowed}
        )
        for segment in _find_tokens(text, self._raw_tokens, rejected):
            parts: Iterable[str | AddedToken] = [segment]
            if isinstance(segment, str):
                normalized = normalize(segment, self._spec.normalizers)
                parts = _find_tokens(normalized, self._normalized_tokens, rejected)
            for part in parts:
                yield from self._pre_tokenize(part, at_start) if isinstance(part, str) else [part]
                at_start = False

    def merge(self, piece: str) -> list[int]:
        model = self._spec.model
        if model.byte_level:
            piece = spell(piece.encode("utf-8", "surrogateescape"))
        if model.ignore_merges and piece in model.ids and piece not in self._spec.control_ids:
            return [model.ids[piece]]
        return merge_symbols(self._symbols(piece), self._merges)

    def _symbols(self, piece: str) -> list[int]:
        model = self._spec.model
        ids = []
        after_unknown = False
        for at, bare in enumerate(piece):
            place = CONTINUES * (at > 0) + ENDS * (at == len(piece) - 1)
            character = model.affixes.around(bare, place)
            data = bare.encode("utf-8", "surrogateescape")
            fallback = [id for byte in data if (id := model.fallback_ids[byte]) is not None]
            unknown = character not in model.ids and len(fallback) < len(data)
            if not unknown:
                ids += [model.ids[character]] if character in model.ids else fallback
            elif model.unknown_id is not None and not (after_unknown and model.fuse_unknown):
                ids.append(model.unknown_id)
            after_unknown = unknown
        return ids

    def _pre_tokenize(self, text: str, at_start: bool) -> list[str]:
        pieces = [text]
        for step in self._spec.pre_tokenizers:
            match step:
                case steps.Split():
                    pieces = [part for piece in pieces for part in split(piece, step)]
                case steps.PrefixSpace():
                    pieces = [" " + piece.removeprefix(" ") for piece in pieces]
                case steps.Metaspace(mark, scheme, splits):
                    pieces = [piece.replace(" ", mark) for piece in pieces]
                    if scheme == "always" or (scheme == "first" and at_start):
                        pieces = [mark + piece.removeprefix(mark) for piece in pieces]
                    if splits:
                        before_marks = steps.Split(escape(mark), "MergedWithNext")
                        pieces = [part for piece in pieces for part in split(piece, before_marks)]
                case _:
                    assert_never(step)
        return pieces


def merge_lookup(merges: Merges) -> MergeLookup:
    rows = zip(*(column.tolist() for column in merges), strict=True)
    return {(left, right): (rank, result) for left, right, result, rank in rows}


def merge_symbols(ids: list[int], merges: MergeLookup) -> list[int]:
    """Merges the best-ranked pair, the leftmost on a tie, until none is left."""
    while candidates := [
        (merges[pair][0], position, merges[pair][1])
        for position, pair in enumerate(pairwise(ids))
        if pair in merges
    ]:
        _, position, result = min(candidates)
        ids = [*ids[:position], result, *ids[position + 2 :]]
    return ids


def searched_tokens(spec: Spec, normalized: bool) -> dict[str, AddedToken]:
    """The added tokens of one pass, by the text that the pass looks for."""
    tokens: dict[str, AddedToken] = {}
    for token in sorted(spec.added_tokens, key=lambda token: not token.special):
        if token.normalized == normalized:
            as_written = token.verbatim or not normalized
            text = token.content if as_written else normalize(token.content, spec.normalizers)
            tokens.setdefault(text, token)
    tokens.pop("", None)
    return tokens


def normalize(text: str, normalizers: Sequence[steps.Normalizer]) -> str:
    for step in normalizers:
        match step:
            case steps.UnicodeForm(form):
                text = unicode_forms.normalize(form, text)
            case _ if isinstance(step, steps.TableStep):
                text = table_of(step).rewritten(text)
            case steps.Strip(left, right):
                text = text.lstrip(WHITESPACE_CHARACTERS) if left else text
                text = text.rstrip(WHITESPACE_CHARACTERS) if right else text
            case steps.Prepend(prefix):
                text = prefix + text if text else text
            case steps.Replace(pattern, content):
                text = "".join(content if hit else part for part, hit in _parts(text, pattern))
            case _:
                assert_never(step)
    return text


def split(text: str, step: steps.Split) -> list[str]:
    if isinstance(step, steps.ByteSplit):
        spelled = spell(text.encode("utf-8", "surrogateescape"))
        pieces = map(unspell, split(spelled, steps.Split(**vars(step))))
        return [piece.decode("utf-8", "surrogateescape") for piece in pieces if piece]
    parts = [(part, hit != step.invert) for part, hit in _parts(text, step.pattern)]
    return list(filter(None, _joined(parts, step.behavior)))


def _joined(parts: list[tuple[str, bool]], behavior: steps.Behavior) -> list[str]:
    """Takes each part with whether it is a delimiter."""
    if behavior == "Removed":
        return [part for part, hit in parts if not hit]
    if behavior == "Contiguous":
        return ["".join(part for part, _ in run) for _, run in groupby(parts, lambda x: x[1])]
    pieces = [part for part, _ in parts[:1]]
    for (_, previous_hit), (part, hit) in pairwise(parts):
        if (behavior, previous_hit, hit) in (
            ("MergedWithPrevious", False, True),
            ("MergedWithNext", True, False),
        ):
            pieces[-1] += part
        else:
            pieces.append(part)
    return pieces


def _parts(text: str, pattern: str) -> Iterator[tuple[str, bool]]:
    """Yields the matches and the gaps in order, each with whether it is a match."""
    done = 0
    for start, end in compile_regex(pattern).automaton.spans(text):
        if done < start:
            yield text[done:start], False
        yield text[start:end], True
        done = end
    if done < len(text):
        yield text[done:], False


def _find_tokens(
    text: str, tokens: dict[str, AddedToken], rejected: Container[str]
) -> Iterator[str | AddedToken]:
    done = 0
    for start, end in LeftmostLongest(tokens)(text):
        token = tokens[text[start:end]]
        neighbours = text[:start][-1:] + text[end : end + 1]
        if token.content in rejected:
            continue
        if token.single_word and any(neighbour in word_characters() for neighbour in neighbours):
            continue
        if token.lstrip:
            start = max(done, len(text[:start].rstrip(WHITESPACE_CHARACTERS)))
        if token.rstrip:
            end = len(text) - len(text[end:].lstrip(WHITESPACE_CHARACTERS))
        if done < start:
            yield text[done:start]
        if start < end:
            yield token
        done = max(start, end)
    if done < len(text):
        yield text[done:]


class LeftmostLongest:
    """Finds the spans of some texts, as one scan from the left takes them."""

    def __init__(self, wanted: Collection[str]) -> None:
        self._wanted, self._initials = wanted, {text[0] for text in wanted}
        self._lengths = sorted(set(map(len, wanted)), reverse=True)

    def __call__(self, text: str) -> Iterator[tuple[int, int]]:
        end = 0
        for start in (at for at, character in enumerate(text) if character in self._initials):
            candidates = (text[start : start + length] for length in self._lengths)
            if start >= end and (found := next(filter(self._wanted.__contains__, candidates), "")):
                yield start, (end := start + len(found))

"""Reads GPT-2's pair of files: vocab.json and merges.txt, or encoder.json and vocab.bpe."""

import os
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, repeat
from pathlib import Path
from typing import Any

from keras_bpe.formats.files import read_bytes
from keras_bpe.plumbing.addresses import PathLike
from keras_bpe.plumbing.collector import collector_paused
from keras_bpe.plumbing.errors import decode_text, errors_naming
from keras_bpe.plumbing.json_values import brief, parse_object
from keras_bpe.spec.description import Spec
from keras_bpe.spec.model import Model


@collector_paused()
def from_vocabulary(
    vocabulary: Mapping[str, int] | PathLike,
    merges: Iterable[str | Sequence[str]] | PathLike,
    **settings: Any,
) -> Spec:
    """Returns a Spec with GPT-2's pipeline and no added tokens.

    Args:
        vocabulary: Each token's id, or the path of a vocab.json.
        merges: `"a b"` strings or `("a", "b")` pairs in rank order, or the path of a merges.txt.
        **settings: Those of the `Model`.
    """
    paths = [source for source in (vocabulary, merges) if isinstance(source, str | os.PathLike)]
    if isinstance(vocabulary, str | os.PathLike):
        with errors_naming(vocabulary):
            vocabulary = parse_object(read_bytes(Path(vocabulary)))
    if not isinstance(vocabulary, Mapping):
        raise ValueError(f"`vocabulary` must be a dict or a path. Received: {brief(vocabulary)}")
    if isinstance(merges, str | os.PathLike):
        pairs = read_merges(Path(merges))
    elif isinstance(merges, Iterable):
        pairs = as_pairs(list(merges))
    else:
        raise ValueError(f"`merges` must be a list or a path. Received: {brief(merges)}")
    with errors_naming(*paths):
        return Spec(Model.from_pairs(vocabulary, pairs, **settings))


def read_merges(path: Path) -> list[Sequence[str]]:
    with errors_naming(path):
        return _parse_merges(decode_text(read_bytes(path)))


def as_pairs(merges: list[Any]) -> list[Sequence[str]]:
    """Checks merges that are written as `"a b"` or as `["a", "b"]`, and returns them as pairs."""
    kinds = set(map(type, merges))
    if kinds == {str} and "#version" not in "".join(merges):  # The usual case needs fewer checks.
        pairs: list[Sequence[str]] = list(map(str.split, merges, repeat(" ")))
        if set(map(len, pairs)) == {2}:
            return pairs
    if not kinds <= {list, tuple}:
        merges = [
            merge.split(" ") if isinstance(merge, str) else merge
            for merge in merges
            if not (isinstance(merge, str) and merge.startswith("#version"))
        ]
    if not _are_pairs(merges):
        number, merge = next(item for item in enumerate(merges, 1) if not _are_pairs([item[1]]))
        raise ValueError(
            f'Merge {number} must be two tokens, as "a b" or ["a", "b"]. Received: {brief(merge)}'
        )
    return merges


def _are_pairs(merges: list[Any]) -> bool:
    return (
        all(issubclass(kind, list | tuple) for kind in set(map(type, merges)))
        and set(map(len, merges)) <= {2}
        and all(issubclass(kind, str) for kind in set(map(type, chain.from_iterable(merges))))
    )


def _parse_merges(text: str) -> list[Sequence[str]]:
    # The byte alphabet has no whitespace, so none that a line holds can be part of a token.
    lines = [line.split() for line in text.splitlines()]
    pairs: list[Sequence[str]] = []
    for number, words in enumerate(lines, 1):
        if not words or words[0].startswith("#version"):
            continue
        if len(words) != 2:
            raise ValueError(
                f"Line {number} must be two tokens with a space between them. "
                f"Received: {brief(' '.join(words))}"
            )
        pairs.append(words)
    return pairs

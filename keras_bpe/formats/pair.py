"""Gives a vocabulary and its merges the steps that neither file holds, and checks that they fit."""

import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from keras_bpe.formats import recipes
from keras_bpe.formats.classes import CLASSES, TokenizerClass
from keras_bpe.formats.files import read_bytes
from keras_bpe.formats.vocabulary_and_merges import from_vocabulary, read_merges
from keras_bpe.plumbing.errors import errors_naming
from keras_bpe.plumbing.json_values import parse_object
from keras_bpe.spec import steps
from keras_bpe.spec.decoding import spaces_for
from keras_bpe.spec.description import AddedToken, Spec

_SUFFIX = "</w>"
_END = "<|endoftext|>"
_SIGN = r"[!-&(-/:-@\[-`{-~]"  # Not the apostrophe, which starts GPT-2's contractions.
# Neighbours that GPT-2's split always parts. `Ġ` and `Ċ` spell a space and a newline.
_NOT_IN_A_GPT2_PIECE = re.compile(
    f"[!-~][ĠĊ]|[A-Za-z][0-9]|[0-9][A-Za-z]|[A-Za-z0-9]{_SIGN}|{_SIGN}[A-Za-z0-9]"
)
_NUMBER = re.compile("[0-9]+")
_LARGE_VOCABULARY = 10_000
_GIVE_A_PATTERN = (
    "Load the model's tokenizer.json, or pass its split as `pattern`: a regex, or a name such as "
    '"gpt2" or "llama3".'
)


class Pair(NamedTuple):
    """The two files as a Spec with GPT-2's steps.

    Attributes:
        orphans: The tokens that are two others joined, and that no merge gives.
    """

    spec: Spec
    vocabulary: Path
    merges: Path
    orphans: list[str]

    @classmethod
    def read(cls, vocabulary: Path, merges: Path) -> "Pair":
        with errors_naming(vocabulary):
            ids = parse_object(read_bytes(vocabulary))
        pairs, suffix = read_merges(merges), _SUFFIX if f"e{_SUFFIX}" in ids else ""
        with errors_naming(vocabulary, merges):
            spec = from_vocabulary(ids, pairs, end_of_word_suffix=suffix)
        if suffix:
            spec = replace(spec, decoders=(steps.ByteLevel(), *spaces_for(suffix)))
        merged = set(map("".join, pairs))
        orphans = [
            token
            for token in ids
            if token not in merged
            and any(token[:cut] in ids and token[cut:] in ids for cut in range(1, len(token)))
        ]
        return cls(spec, vocabulary, merges, orphans)

    def check_is_whole(self, spec: Spec) -> None:
        """A merges.txt that ends early still parses. Added tokens, as in `spec`, need none."""
        added = {token.content for token in spec.added_tokens}
        if orphans := [token for token in self.orphans if token not in added]:
            raise ValueError(
                f"{self.merges}: No merge gives {len(orphans)} of the tokens, such as "
                f"{orphans[0]!r}, so the file seems to be cut short. Download it again. If that is "
                "intended, pass both files as `vocabulary` and `merges`."
            )

    def with_steps(
        self, class_name: str | None, pattern: str | None
    ) -> tuple[Spec, TokenizerClass]:
        """Takes the class that the folder names, and returns the one that applies."""
        spec, kind = self.spec, CLASSES.get(class_name or "", TokenizerClass())
        has_suffix = bool(spec.model.end_of_word_suffix)
        if class_name is None or (has_suffix and not kind.recipe):
            spec, kind = _with_likely_class(spec)
        if has_suffix != (kind.recipe == "clip"):
            raise ValueError(
                f'Only CLIP\'s vocabulary and class go with the "end_of_word_suffix" {_SUFFIX}. '
                "Load the model's tokenizer.json."
            )
        own = recipes.named(kind.recipe) if kind.recipe else None
        if pattern is not None:
            recipe = recipes.with_pattern(own if class_name or has_suffix else None, pattern)
        elif own is None:
            raise ValueError(
                "A vocabulary and its merges do not say how text is split, and the split of the "
                f"class or model type {class_name!r:.60} is not known. {_GIVE_A_PATTERN}"
            )
        else:
            recipe = own
            if kind.recipe in ("gpt2", "neox"):
                _check_fits_gpt2(spec, is_guess=class_name is None)
        if kind is CLASSES["Roberta"]:
            spec = replace(spec, trim_offsets="yes")
        return recipe.applied_to(spec), kind


def _with_likely_class(spec: Spec) -> tuple[Spec, TokenizerClass]:
    """By the special tokens in the vocabulary. No token is added that it lacks."""
    name = "CLIP" if spec.model.end_of_word_suffix else "Roberta"
    if all(token in spec.ids for token in CLASSES[name].tokens.values()):
        masks = [AddedToken("<mask>", lstrip=True)] if name == "Roberta" else []
        return spec.with_added_tokens(masks), CLASSES[name]
    end = [AddedToken(_END)] if _END in spec.ids else []
    return spec.with_added_tokens(end), CLASSES["GPT2"]._replace(tokens={})


def _check_fits_gpt2(spec: Spec, is_guess: bool) -> None:
    """A vocabulary shows how its corpus was split: no merge reaches across a cut."""
    merged = [spec.tokens[id] for id in spec.model.merges.result.tolist()]
    if misfit := next(filter(_NOT_IN_A_GPT2_PIECE.search, merged), None):
        sign = f"it has the token {misfit!r}, which that split would cut"
    elif is_guess and len(merged) > _LARGE_VOCABULARY and not any(map(_NUMBER.fullmatch, merged)):
        sign = "no token joins two digits"
    else:
        return
    raise ValueError(f"This vocabulary was not made with GPT-2's split: {sign}. {_GIVE_A_PATTERN}")

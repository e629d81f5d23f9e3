"""Joins the tokens of documents end to end, and cuts them into rows for training."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from keras_bpe.core.options import AllowedSpecial
from keras_bpe.core.tokenizer import Tokenizer
from keras_bpe.core.vocabulary import setup_of
from keras_bpe.documents.batches import batches
from keras_bpe.documents.skipping import Skipped
from keras_bpe.spec import checks
from keras_bpe.spec.layout import MAX_SEQUENCE_LENGTH, PADDING, REPLY

_BATCH_SCALE = 4  # With smaller batches, the threads wait for each other more often.

Fields = dict[str, np.ndarray]
FIELD_TYPES = {
    "token_ids": "int32",
    "padding_mask": "bool",
    "segment_ids": "int32",
    "positions": "int32",
    "labels": "int32",
    "sample_weight": "float32",
}


class Tally(NamedTuple):
    """What a stretch of the corpus held. Only conversations are padded, cut or dropped."""

    documents: int = 0
    tokens: int = 0
    padding: int = 0
    cut: int = 0
    dropped: int = 0
    skipped: Skipped = Skipped()

    def plus(self, other: "Tally") -> "Tally":
        return Tally(*map(operator.add, self, other))


@dataclass(frozen=True)
class JoinedDocuments:
    """A stretch of the corpus's tokens, and the offsets in it at which documents start.

    For conversations, `kinds` says of each token whether it is padding, context or a reply.
    """

    ids: np.ndarray
    starts: np.ndarray
    kinds: np.ndarray | None = None

    @classmethod
    def of(cls, parts: Sequence["JoinedDocuments"]) -> "JoinedDocuments":
        kinds = [part.kinds for part in parts if part.kinds is not None]
        ids = np.concatenate([part.ids for part in parts])
        return cls(ids, starts_of(parts), np.concatenate(kinds) if kinds else None)

    def __len__(self) -> int:
        return len(self.ids)

    def part(self, start: int, stop: int) -> "JoinedDocuments":
        first, last = self.starts.searchsorted(np.array([start, stop], self.starts.dtype))
        starts = self.starts[first:last].astype(np.int64) - start
        return JoinedDocuments(
            self.ids[start:stop], starts, None if self.kinds is None else self.kinds[start:stop]
        )


@dataclass(frozen=True)
class Packing:
    """The settings that decide what rows hold. A start or end id of `None` is not inserted."""

    sequence_length: int
    start_token_id: int | None
    end_token_id: int | None
    pad_token_id: int
    drop_remainder: bool
    allowed_special: str | tuple[str, ...] = "none"

    @classmethod
    def of(
        cls,
        tokenizer: Tokenizer,
        sequence_length: int,
        *,
        add_start_token: bool | None = None,
        add_end_token: bool = True,
        start_token_id: int | None = None,
        end_token_id: int | None = None,
        drop_remainder: bool = False,
        allowed_special: AllowedSpecial = "none",
    ) -> "Packing":
        """By default, a document starts with the token that the tokenizer puts before a text."""
        if add_start_token is None:
            layout = setup_of(tokenizer).layout
            if start_token_id is None and layout.opening_length:
                start_token_id = layout.fixed_ids[0]
            add_start_token = start_token_id is not None
        return cls(
            checks.integer("sequence_length", sequence_length, 1, MAX_SEQUENCE_LENGTH),
            _boundary_id(tokenizer, "start", add_start_token, start_token_id),
            _boundary_id(tokenizer, "end", add_end_token, end_token_id),
            tokenizer.pad_token_id,
            bool(drop_remainder),
            _checked_allowance(allowed_special),
        )

    def row_count(self, tokens: int) -> int:
        full, rest = divmod(tokens, self.sequence_length)
        return full + bool(rest and not self.drop_remainder)

    def rows(self, joined: JoinedDocuments, first: int, stop: int) -> Fields:
        """The rows from `first` up to `stop`, as a matrix for each field.

        A row's last label is the token after it. What lies past the last token is padding. With
        rows of 3, the documents `ab` and `cde` give:

            token_ids      a b c    d e _
            segment_ids    1 1 2    1 1 0
            positions      0 1 0    0 1 0
            labels         b c d    e _ _
            sample_weight  1 0 1    1 0 0
        """
        length = self.sequence_length
        shape, size = (stop - first, length), (stop - first) * length
        part = joined.part(first * length, stop * length + 1)
        tokens = min(len(part), size)
        ids = np.full(size + 1, self.pad_token_id, np.int32)
        ids[: len(part)] = part.ids
        continues = np.zeros(size + 1, np.float32)
        continues[: len(part)] = 1
        continues[part.starts] = 0

        # A segment starts with each document and with each row.
        row_starts = np.arange(0, tokens, length)
        starts = np.union1d(part.starts[part.starts < tokens], row_starts)
        lengths = np.diff(starts, append=tokens)
        numbers = 1 + np.arange(len(starts)) - starts.searchsorted(row_starts)[starts // length]
        segment_ids, positions = np.zeros(size, np.int32), np.zeros(size, np.int32)
        segment_ids[:tokens] = numbers.astype(np.int32).repeat(lengths)
        positions[:tokens] = np.arange(tokens, dtype=np.int32) - starts.astype(np.int32).repeat(
            lengths
        )
        labels = ids[1:].copy()
        if part.kinds is not None:
            is_padding = np.flatnonzero(part.kinds[:size] == PADDING)
            segment_ids[is_padding] = positions[is_padding] = 0
            labels[continues[1:] == 0] = self.pad_token_id  # No example leads into the next.
            continues[: len(part)] *= part.kinds == REPLY
        fields = ids[:-1], segment_ids > 0, segment_ids, positions, labels, continues[1:]
        return {
            name: values.reshape(shape) for name, values in zip(FIELD_TYPES, fields, strict=True)
        }


class Packer:
    """Tokenizes documents, and puts the start and end ids around each.

    Attributes:
        tokenizer: Without the options that shape a row, and with every control token special.
    """

    def __init__(self, tokenizer: Tokenizer, packing: Packing) -> None:
        self.packing = packing
        self.id_type = id_type(tokenizer.vocabulary_size())
        self.tokenizer = with_boundaries(
            tokenizer, packing.start_token_id, packing.end_token_id
        ).replace(
            allowed_special=packing.allowed_special,
            sequence_length=None,
            padding=None,
            pad_to_multiple_of=None,
            add_start_token=False,
            add_end_token=False,
            add_special_tokens=False,
            return_padding_mask=False,
        )

    def batches(self, documents: Iterable[bytes]) -> Iterator[list[bytes]]:
        return batches(documents, _BATCH_SCALE)

    def tokenize(self, documents: list[bytes]) -> tuple[JoinedDocuments, Tally]:
        joined = self.join(documents)
        return joined, Tally(len(documents), len(joined))

    def join(self, documents: Sequence[bytes]) -> JoinedDocuments:
        encoded = self.tokenizer.encode_batch(documents)
        start, end = self.packing.start_token_id, self.packing.end_token_id
        added = (start is not None) + (end is not None)
        splits = encoded.row_splits + added * np.arange(len(encoded.row_splits))
        ids, is_text = np.empty(splits[-1], self.id_type), np.ones(splits[-1], bool)
        for id, places in (start, splits[:-1]), (end, splits[1:] - 1):
            if id is not None:
                ids[places], is_text[places] = id, False
        ids[is_text] = encoded.token_ids
        return JoinedDocuments(ids, splits[:-1][np.diff(splits) > 0])


def starts_of(parts: Sequence[JoinedDocuments]) -> np.ndarray:
    """Where documents start once the parts are joined."""
    offsets = np.cumsum([0, *map(len, parts[:-1])])
    return np.concatenate([part.starts + at for part, at in zip(parts, offsets, strict=True)])


def with_boundaries(tokenizer: Tokenizer, *ids: int | None) -> Tokenizer:
    """Makes the markers special, and the added tokens that will stand between documents."""
    spec = setup_of(tokenizer).spec
    boundaries = {spec.tokens[id] for id in ids if id is not None} & spec.literal_tokens
    return tokenizer.with_special_tokens({*spec.marker_ids, *boundaries})


def id_type(vocabulary_size: int) -> str:
    """The smallest type for the ids. It halves what a job copies, and what it stores."""
    return "<u2" if vocabulary_size <= 2**16 else "<u4"


def for_fit(fields: dict) -> tuple:
    """Arranges the fields, which may be tensors too, as `(x, labels, sample_weight)`."""
    x = dict(fields)
    labels, weights = x.pop("labels"), x.pop("sample_weight")
    return x, labels, weights


def _checked_allowance(allowed_special: AllowedSpecial) -> str | tuple[str, ...]:
    if isinstance(allowed_special, str):
        return checks.one_of("allowed_special, if no collection,", allowed_special, ("none", "all"))
    return tuple(sorted(checks.token_list("allowed_special", allowed_special)))


def _boundary_id(tokenizer: Tokenizer, role: str, wanted: bool, given: int | None) -> int | None:
    name = f"{role}_token_id"
    if not wanted:
        if given is not None:
            raise ValueError(f"{name} is given, but add_{role}_token is off. Turn it on.")
        return None
    id = getattr(tokenizer, name) if given is None else given
    if id is None:
        raise ValueError(
            f"This tokenizer has no {role} token. Give {name}, or turn add_{role}_token off."
        )
    return checks.integer(name, id, 0, tokenizer.vocabulary_size() - 1)

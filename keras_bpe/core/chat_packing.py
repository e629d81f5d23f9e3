"""Packs conversations into rows, each of them whole, with as little padding as can be."""

import datetime
from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from keras_bpe.chat.encoder import BadConversation, ChatOptions, encode_chats
from keras_bpe.core.packing import (
    CONTEXT,
    PADDING,
    REPLY,
    JoinedDocuments,
    Packer,
    Packing,
    Tally,
    id_type,
)
from keras_bpe.core.rows import of_chats
from keras_bpe.core.tokenizer import Tokenizer
from keras_bpe.core.vocabulary import setup_of
from keras_bpe.documents.batches import batches
from keras_bpe.spec import checks
from keras_bpe.spec.layout import Layout
from keras_bpe.spec.ragged import Ragged

TooLong = Literal["raise", "cut", "drop"]
_NO_REPLY = 'It has nothing to learn: no message with the role "assistant" and weight is written.'
_BYTES_PER_TOKEN, _ROWS_AT_ONCE = 4, 512
_FRAMING = Packing.of.__kwdefaults__ or {}


@dataclass(frozen=True)
class ChatSettings:
    """The options of `pack` that are for conversations. `keras_bpe.pack` says what each does."""

    too_long: TooLong = "raise"
    on_error: Literal["raise", "skip"] = "raise"
    tools: Sequence[Mapping[str, Any]] | None = None
    trusted_roles: Iterable[str] = ()
    template_variables: Mapping[str, Any] | None = None
    date: Any = None


class ChatPacker:
    """As `Packer`. It gives whole rows, with their padding in them."""

    def __init__(self, tokenizer: Tokenizer, packing: Packing, settings: ChatSettings) -> None:
        self.packing, self._tokenizer = packing, tokenizer
        self._too_long = checks.one_of("too_long", settings.too_long, get_args(TooLong))
        self._options = ChatOptions.of(
            settings.tools,
            False,
            settings.trusted_roles,
            settings.template_variables,
            settings.date or datetime.date.today(),  # Not the time, so that a job can resume.
            settings.on_error,
        )
        self._encode([])  # A template that cannot be used should fail at once.

    def describe(self) -> dict[str, Any]:
        """All that decides the rows, beside the tokenizer and the packing, as JSON values."""
        options = self._options
        writes_date = "strftime_now" in (self._tokenizer.chat_template or "")
        return {
            "too_long": self._too_long,
            "on_error": "skip" if options.skips_errors else "raise",
            "tools": options.tools,
            "trusted_roles": sorted(options.trusted_roles),
            "template_variables": options.variables,
            "date": options.date.isoformat() if writes_date else None,
        }

    def batches(self, records: Iterable[bytes]) -> Iterator[list[bytes]]:
        """Rows are filled from one batch. So it has hundreds, of which only the last is short."""
        return batches(
            records, 1 + self.packing.sequence_length * _BYTES_PER_TOKEN * _ROWS_AT_ONCE // 2**20
        )

    def tokenize(self, records: list[bytes], first_row: int) -> tuple[JoinedDocuments, Tally]:
        length = self.packing.sequence_length
        try:
            examples = self._encode(records)
        except BadConversation as error:
            raise BadConversation(first_row + error.row, error.problem) from None
        if examples.assistant_mask is None:
            raise ValueError("This template gives no assistant_mask, so there is nothing to learn.")
        replies = Ragged(examples.assistant_mask, examples.row_splits)
        is_useless = ~replies.any(replies.values)
        if is_useless.any() and not self._options.skips_errors:
            raise BadConversation(first_row + examples.text_index[is_useless.argmax()], _NO_REPLY)
        lengths = np.where(is_useless, 0, replies.lengths)
        is_long = lengths > length
        if is_long.any() and self._too_long == "raise":
            raise ValueError(
                f"Row {first_row + examples.text_index[is_long.argmax()]} has "
                f"{lengths[is_long.argmax()]:,} tokens, over sequence_length={length}. Raise that, "
                'or give too_long="cut" or "drop" (--too-long).'
            )
        # What is left of a conversation must still hold some of a reply.
        first_replies = _first_replies(replies)
        is_cut = is_long & (self._too_long == "cut") & (first_replies < length)
        lengths = np.where(is_long, length * is_cut, lengths).tolist()

        rows = best_fit(lengths, length)
        ids = np.full(
            len(rows) * length,
            self.packing.pad_token_id,
            id_type(self._tokenizer.vocabulary_size()),
        )
        kinds = np.full(len(ids), PADDING, np.uint8)
        own_kinds, starts = np.where(examples.assistant_mask, REPLY, CONTEXT), []
        for number, row in enumerate(rows):
            at = number * length
            for example in row:
                source = slice(first := examples.row_splits[example], first + lengths[example])
                starts.append(at)
                target = slice(at, at := at + lengths[example])
                ids[target], kinds[target] = examples.token_ids[source], own_kinds[source]
        left_out = (is_long & ~is_cut).sum(), is_useless.sum() + len(examples.skipped)
        padding = len(ids) - sum(lengths)
        tally = Tally(len(records), len(ids), padding, *map(int, (is_cut.sum(), *left_out)))
        return JoinedDocuments(ids, np.array(starts, np.int64), kinds), tally

    def _encode(self, records: list[bytes]) -> Any:
        core = self._tokenizer
        return of_chats(
            Layout(), encode_chats(records, self._options, setup_of(core).spec, core.engine)
        )


def packer_for(
    tokenizer: Tokenizer, length: int, chat: bool, settings: ChatSettings, **framing: Any
) -> Packer | ChatPacker:
    """`framing` is for documents, as `Packing.of` takes it, and `settings` for conversations."""
    if chat:
        if given := [name for name, value in framing.items() if value != _FRAMING[name]]:
            raise ValueError(f"{given[0]} is for documents. Leave it out for conversations.")
        return ChatPacker(tokenizer, Packing.of(tokenizer, length, add_end_token=False), settings)
    usual = vars(ChatSettings())
    if given := [name for name, value in vars(settings).items() if value and value != usual[name]]:
        raise ValueError(f"{given[0]} is for conversations. Give chat=True or --chat too.")
    return Packer(tokenizer, Packing.of(tokenizer, length, **framing))


def _first_replies(mask: Ragged) -> np.ndarray:
    """How many tokens stand before the first reply, in each row that has one."""
    marked, row_starts = np.flatnonzero(mask.values), mask.row_splits[:-1]
    return np.append(marked, 0)[marked.searchsorted(row_starts)] - row_starts


def best_fit(lengths: Sequence[int], room: int) -> list[list[int]]:
    """Puts each example, the longest first, into the row that it leaves fullest.

    In rows of 10, the lengths `[6, 7, 3, 4]` give `[[0, 3], [1, 2]]`. The rows and their examples
    are then put back in the corpus's order, so that the long ones do not all come first.
    """
    rows: list[list[int]] = []
    gaps: list[tuple[int, int]] = []  # Each row's free room and number, ascending.
    for example in sorted(
        filter(lengths.__getitem__, range(len(lengths))), key=lambda at: -lengths[at]
    ):
        if (fitting := bisect_left(gaps, (lengths[example], 0))) < len(gaps):
            free, row = gaps.pop(fitting)
        else:
            free, row = room, len(rows)
            rows.append([])
        rows[row].append(example)
        insort(gaps, (free - lengths[example], row))
    return sorted(map(sorted, rows))

"""Packs conversations into rows, each of them whole, with as little padding as can be."""

from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, get_args

import numpy as np

from keras_bpe.chat.encoder import BadConversation, Chats
from keras_bpe.chat.model import ChatModel, Row
from keras_bpe.chat.options import ChatOptions
from keras_bpe.core.packing import (
    JoinedDocuments,
    Packing,
    Tally,
    id_type,
)
from keras_bpe.core.tokenizer import Tokenizer
from keras_bpe.core.vocabulary import setup_of
from keras_bpe.documents.batches import batches
from keras_bpe.documents.skipping import HOW_TO_SKIP, Located, Skipped
from keras_bpe.spec import checks
from keras_bpe.spec.layout import CONTEXT, PADDING, REPLY

TooLong = Literal["raise", "cut", "drop"]
_NO_REPLY = 'It has nothing to learn: no message with the role "assistant" and weight is written.'
_BYTES_PER_TOKEN, _ROWS_AT_ONCE = 4, 512


class ChatPacker:
    """As `Packer`. It gives whole rows, with their padding in them."""

    def __init__(
        self, tokenizer: Tokenizer, packing: Packing, options: ChatOptions, too_long: TooLong
    ) -> None:
        self.packing, self._tokenizer, self._options = packing, tokenizer, options
        self._too_long = checks.one_of("too_long", too_long, get_args(TooLong))
        # A template that cannot be used should fail at once.
        template = ChatModel.of(setup_of(tokenizer).spec).template(bool(options.tools))
        template.profile(options.variables)

    def describe(self) -> dict[str, Any]:
        """All that decides the rows, beside the tokenizer and the packing, as JSON values."""
        options, trusted = self._options, self._options.trusted_roles
        writes_date = "strftime_now" in (self._tokenizer.chat_template or "")
        return {
            "too_long": self._too_long,
            "tools": options.tools,
            "trusted_roles": None if trusted is None else sorted(trusted),
            "template_variables": options.variables,
            "date": options.date.isoformat() if writes_date else None,
        }

    def batches(self, records: Iterable[bytes]) -> Iterator[list[bytes]]:
        """Rows are filled from one batch. So it has hundreds, of which only the last is short."""
        return batches(
            records, 1 + self.packing.sequence_length * _BYTES_PER_TOKEN * _ROWS_AT_ONCE // 2**20
        )

    def tokenize(self, records: list[Any]) -> tuple[JoinedDocuments, Tally]:
        """Each record is `Located`."""
        length, core = self.packing.sequence_length, self._tokenizer
        try:
            cut_to = length if self._too_long == "cut" else None
            chats = Chats(records, self._options, setup_of(core).spec, core.engine, cut_to)
            cut = chats.shorten(length) if cut_to else []
            for row in [row for row, encoded in chats.rows.items() if not encoded.mask.any()]:
                chats.reject(row, "nothing to learn", _NO_REPLY)
        except BadConversation as error:
            problem = error.problem.rstrip(".")
            raise ValueError(f"{_place(records[error.row])}: {problem}. {HOW_TO_SKIP}") from None
        if (dropped := chats.longer_than(length)) and self._too_long == "raise":
            raise ValueError(
                f"{_place(records[dropped[0]])} has {len(chats.rows[dropped[0]]):,} tokens, over "
                f'sequence_length={length}. Raise that, or give too_long="cut" or "drop" '
                "(--too-long)."
            )
        skipped = Skipped()
        for row, reason in sorted(chats.reasons.items()):
            skipped.add(reason, [records[row].place])
        examples = [example for example in chats.rows.values() if len(example) <= length]
        joined = self._joined(examples)
        padding = len(joined) - sum(map(len, examples))
        counts = len(chats.rows.keys() & cut), len(dropped)
        return joined, Tally(len(records), len(joined), padding, *counts, skipped)

    def _joined(self, examples: list[Row]) -> JoinedDocuments:
        length, starts = self.packing.sequence_length, []
        rows = best_fit(list(map(len, examples)), length)
        dtype = id_type(self._tokenizer.vocabulary_size())
        ids = np.full(len(rows) * length, self.packing.pad_token_id, dtype)
        kinds = np.full(len(ids), PADDING, np.uint8)
        for number, row in enumerate(rows):
            at = number * length
            for example in map(examples.__getitem__, row):
                starts.append(at)
                target = slice(at, at := at + len(example))
                ids[target], kinds[target] = example.ids, np.where(example.mask, REPLY, CONTEXT)
        return JoinedDocuments(ids, np.array(starts, np.int64), kinds)


def _place(record: Located) -> str:
    return record.place.replace("row", "Row", record.place.startswith("row"))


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

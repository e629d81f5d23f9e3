"""Packs conversations into rows, each of them whole, with as little padding as can be."""

import datetime
from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from keras_bpe.chat.encoder import BadConversation, Chats
from keras_bpe.chat.model import ChatModel, Row
from keras_bpe.chat.options import ChatOptions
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
from keras_bpe.core.tokenizer import Tokenizer
from keras_bpe.core.vocabulary import setup_of
from keras_bpe.documents.batches import batches
from keras_bpe.spec import checks

TooLong = Literal["raise", "cut", "drop"]
_NO_REPLY = 'It has nothing to learn: no message with the role "assistant" and weight is written.'
_RULES = 2  # Raise it when a conversation gets another row, so that no job resumes across that.
_BYTES_PER_TOKEN, _ROWS_AT_ONCE = 4, 512


@dataclass(frozen=True)
class ChatSettings:
    """The options of `pack` that are for conversations. `keras_bpe.pack` says what each does."""

    too_long: TooLong = "raise"
    on_error: Literal["raise", "skip"] = "raise"
    tools: Sequence[Mapping[str, Any]] | None = None
    trusted_roles: Iterable[str] | None = None
    template_variables: Mapping[str, Any] | None = None
    date: Any = None


class ChatPacker:
    """As `Packer`. It gives whole rows, with their padding in them."""

    def __init__(self, tokenizer: Tokenizer, packing: Packing, settings: ChatSettings) -> None:
        self.packing, self._tokenizer = packing, tokenizer
        self._too_long = checks.one_of("too_long", settings.too_long, get_args(TooLong))
        self._options = ChatOptions.of(
            tools=settings.tools,
            trusted_roles=settings.trusted_roles,
            template_variables=settings.template_variables,
            date=settings.date or datetime.date.today(),  # Not the time, so that a job can resume.
            on_error=settings.on_error,
        )
        # A template that cannot be used should fail at once.
        template = ChatModel.of(setup_of(tokenizer).spec).template(bool(self._options.tools))
        template.habits(template.variables(self._options.variables))

    def describe(self) -> dict[str, Any]:
        """All that decides the rows, beside the tokenizer and the packing, as JSON values."""
        options = self._options
        writes_date = "strftime_now" in (self._tokenizer.chat_template or "")
        return {
            "rules": _RULES,
            "too_long": self._too_long,
            "on_error": "skip" if options.skips_errors else "raise",
            "tools": options.tools,
            "trusted_roles": None
            if options.trusted_roles is None
            else sorted(options.trusted_roles),
            "template_variables": options.variables,
            "date": options.date.isoformat() if writes_date else None,
        }

    def batches(self, records: Iterable[bytes]) -> Iterator[list[bytes]]:
        """Rows are filled from one batch. So it has hundreds, of which only the last is short."""
        return batches(
            records, 1 + self.packing.sequence_length * _BYTES_PER_TOKEN * _ROWS_AT_ONCE // 2**20
        )

    def tokenize(self, records: list[bytes], first_row: int) -> tuple[JoinedDocuments, Tally]:
        length, core = self.packing.sequence_length, self._tokenizer
        try:
            chats = Chats(records, self._options, setup_of(core).spec, core.engine)
            cut = chats.shorten(length) if self._too_long == "cut" else []
            for row in [row for row, encoded in chats.rows.items() if not encoded.mask.any()]:
                chats.reject(row, _NO_REPLY)
        except BadConversation as error:
            raise BadConversation(first_row + error.row, error.problem) from None
        if (dropped := chats.longer_than(length)) and self._too_long == "raise":
            raise ValueError(
                f"Row {first_row + dropped[0]} has {len(chats.rows[dropped[0]]):,} tokens, over "
                f'sequence_length={length}. Raise that, or give too_long="cut" or "drop" '
                "(--too-long)."
            )
        examples = [example for example in chats.rows.values() if len(example) <= length]
        joined = self._joined(examples)
        padding = len(joined) - sum(map(len, examples))
        counts = len(chats.rows.keys() & cut), len(dropped), len(chats.skipped)
        return joined, Tally(len(records), len(joined), padding, *counts)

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


def packer_for(
    tokenizer: Tokenizer, length: int, chat: bool, settings: ChatSettings, **framing: Any
) -> Packer | ChatPacker:
    """`framing` is for documents, as `Packing.of` takes it, and `settings` for conversations."""
    if chat:
        if given := [name for name, value in framing.items() if _is_asked(name, value)]:
            raise ValueError(f"{given[0]} is for documents. Leave it out for conversations.")
        return ChatPacker(
            tokenizer,
            Packing.of(tokenizer, length, add_start_token=False, add_end_token=False),
            settings,
        )
    usual = vars(ChatSettings())
    if given := [name for name, value in vars(settings).items() if value != usual[name]]:
        raise ValueError(f"{given[0]} is for conversations. Give chat=True or --chat too.")
    return Packer(tokenizer, Packing.of(tokenizer, length, **framing))


def _is_asked(option: str, value: Any) -> bool:
    return not value if option == "add_end_token" else value is not None and value is not False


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

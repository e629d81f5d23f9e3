"""From conversations to rows of ids, for `encode_chat` and `pack`."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from keras_bpe.chat import messages, shortening
from keras_bpe.chat.endings import Written
from keras_bpe.chat.messages import Conversation
from keras_bpe.chat.model import ChatModel, Row
from keras_bpe.chat.options import ChatOptions
from keras_bpe.chat.writing import Writer
from keras_bpe.documents.conversations import conversation_records
from keras_bpe.documents.skipping import BadRecord
from keras_bpe.engines.choice import EngineName
from keras_bpe.spec.description import Spec

_CUT = "Without its oldest exchanges: "
_FEW_MESSAGES = 32
_CHARACTERS_PER_TOKEN = 6  # More than is usual, so that what fits is seldom rendered twice.


class BadConversation(ValueError):
    def __init__(self, row: int, problem: str) -> None:
        super().__init__(row, problem)
        self.row, self.problem = row, problem

    def __str__(self) -> str:
        advice = 'To leave such rows out, give on_error="skip" (--on-error skip).'
        return f"Row {self.row}: {self.problem.rstrip('.')}. {advice}"


class Chats:
    """Encodes some conversations. A bad one raises `BadConversation`, unless the options skip it.

    Args:
        cut_to: The length that `shorten` will get. What is far beyond it is then never rendered.

    Attributes:
        rows: By the index of their conversation, in order.
        skipped: Likewise, why each of the others was left out.
        reasons: Likewise, the kind of each one's fault, in words that hold none of the data.
    """

    def __init__(
        self,
        given: Any,
        options: ChatOptions,
        spec: Spec,
        engine: EngineName,
        cut_to: int | None = None,
    ) -> None:
        self._model, self._options, self._engine = ChatModel.of(spec), options, engine
        self.rows: dict[int, Row] = {}
        self.skipped: dict[int, str] = {}
        self.reasons: dict[int, str] = {}
        self._conversations = {}
        for row, record in enumerate(conversation_records(given)):
            try:
                self._conversations[row] = messages.read(record)
            except BadRecord as error:
                self.reject(row, error.reason, error.problem)
            except ValueError as error:
                self.reject(row, "not readable as a conversation", str(error))
        tails = self._long_tails(cut_to) if cut_to else {}
        done = tails.keys() | self.skipped.keys()
        whole = self._encode({r: one for r, one in self._conversations.items() if r not in done})
        self.rows = dict(sorted((tails | whole).items()))

    def reject(self, row: int, reason: str, problem: str) -> None:
        if not self._options.skips_errors:
            raise BadConversation(row, problem) from None
        self.skipped[row], self.reasons[row] = problem, reason
        self.rows.pop(row, None)

    def longer_than(self, length: int) -> list[int]:
        return [row for row, encoded in self.rows.items() if len(encoded) > length]

    def shorten(self, length: int) -> list[int]:
        """Returns the rows that lost exchanges. One that cannot fit stays as it is."""
        long = {row: self._conversations[row] for row in self.longer_than(length)}
        fitting = shortening.shortened(long, length, lambda shorter: self._encode(shorter, _CUT))
        self.rows |= {row: encoded for row, encoded in fitting.items() if row in self.rows}
        return list(fitting)

    def _long_tails(self, length: int) -> dict[int, Row]:
        """Where the last exchanges alone are too long, they stand in for their conversation."""
        long: dict[int, Row] = {}
        whole, characters = self._conversations, length * _CHARACTERS_PER_TOKEN
        rows = [row for row, one in whole.items() if len(one.messages) > _FEW_MESSAGES]
        while rows:
            tails = {row: shortening.tail(whole[row], characters) for row in rows}
            encoded = self._encode(
                {r: one for r, one in tails.items() if one is not whole[r]}, _CUT
            )
            long |= {row: one for row, one in encoded.items() if len(one) > length}
            whole |= {row: tails[row] for row in long.keys() & encoded.keys()}
            rows, characters = [row for row in encoded if row not in long], characters * 2
        return long

    def _encode(self, conversations: Mapping[int, Conversation], when: str = "") -> dict[int, Row]:
        by_template: dict[Any, dict[int, Conversation]] = defaultdict(dict)
        for row, one in conversations.items():
            by_template[self._model.template(bool(one.tools or self._options.tools))][row] = one
        written: dict[int, Written] = {}
        for template, own in by_template.items():
            for row, result in sorted(Writer(template, self._options)(own).items()):
                if isinstance(result, str):
                    self.reject(row, "not written faithfully by the template", when + result)
                else:
                    written[row] = result
        order = sorted(written)
        rows = self._model.tokenize([written[row] for row in order], self._engine)
        return dict(zip(order, rows, strict=True))

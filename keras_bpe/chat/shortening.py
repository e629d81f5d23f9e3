"""The one rule for a long conversation: whole exchanges go, the oldest first.

An exchange runs from one user's message up to the next. Instructions always stay.
`graph/shortening.py` follows the same rule.
"""

from collections.abc import Callable, Mapping, Sized
from typing import TypeVar

from keras_bpe.chat.messages import Conversation, text_of
from keras_bpe.documents.conversations import usual_role

INSTRUCTION_ROLES = ("system", "developer")
_FRAME_CHARACTERS = 16  # A turn's markers take about as many tokens as these would.

Row = TypeVar("Row", bound=Sized)


def shortened(
    conversations: Mapping[int, Conversation],
    length: int,
    encode: Callable[[Mapping[int, Conversation]], Mapping[int, Row]],
) -> dict[int, Row]:
    """The longest form of each that fits, where there is one. It bisects all of them at once."""
    choices = {row: _later_exchanges(one) for row, one in conversations.items()}
    fitting = {}
    while choices := {row: starts for row, starts in choices.items() if starts}:
        middles = {row: len(starts) // 2 for row, starts in choices.items()}
        encoded = encode(
            {row: _from(conversations[row], choices[row][at]) for row, at in middles.items()}
        )
        for row, at in middles.items():
            if row in encoded and len(encoded[row]) <= length:
                fitting[row], choices[row] = encoded[row], choices[row][:at]
            else:
                choices[row] = choices[row][at + 1 :] if row in encoded else []
    return fitting


def tail(conversation: Conversation, characters: int) -> Conversation:
    """The fewest last exchanges that have so many characters, or else the conversation itself."""
    messages = conversation.messages
    for at in range(len(messages) - 1, 1, -1):
        characters -= len(text_of(messages[at]["content"])) + _FRAME_CHARACTERS
        if characters < 0 and usual_role(messages[at]["role"]) == "user":
            return _from(conversation, at)
    return conversation


def misfit(length: int) -> str:
    return (
        f"needs over sequence_length={length} tokens for its last exchange and its system "
        "message. Raise sequence_length, or shorten that text."
    )


def _later_exchanges(conversation: Conversation) -> list[int]:
    """Where each exchange but the first starts."""
    roles = enumerate(usual_role(message["role"]) for message in conversation.messages)
    spoken = [(at, role) for at, role in roles if role not in INSTRUCTION_ROLES]
    return [at for at, role in spoken[1:] if role == "user"]


def _from(conversation: Conversation, start: int) -> Conversation:
    earlier = conversation.messages[:start]
    instructions = [one for one in earlier if usual_role(one["role"]) in INSTRUCTION_ROLES]
    return conversation._replace(messages=instructions + conversation.messages[start:])

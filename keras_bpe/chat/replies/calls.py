"""Makes calls in OpenAI's shape of the slots that a reply has filled."""

import re
import secrets
import string
from collections.abc import Iterator
from itertools import count, pairwise
from typing import Any

from keras_bpe.chat.replies import schemas, values
from keras_bpe.chat.replies.alphabet import MARKER
from keras_bpe.chat.replies.grammar import Filled, Slot

MADE_UP_ID = re.compile("([A-Za-z]{6})[0-9]{3}")


def made_up_ids() -> Iterator[str]:
    """For one reply. They have nine characters, as Mistral wants, and sort as their calls do."""
    letters = "".join(secrets.choice(string.ascii_letters) for _ in range(6))
    yield from (f"{letters}{number:03}" for number in count())


def calls_in(filled: list[Filled], tools: schemas.Tools, has_types: bool) -> Iterator[Any]:
    """Each one's id, if the model wrote one, and its function. A bad one raises a ValueError."""
    starts = [at for at, (slot, _) in enumerate(filled) if slot == filled[0][0]]
    for start, end in pairwise([*starts, len(filled)]):
        own = dict(slots := filled[start:end])
        written = {"name": own.get(Slot.NAME), "arguments": own.get(Slot.OBJECT, {})}
        id, function = own.get(Slot.CALL, (own.get(Slot.ID), written))
        name, pairs = function["name"], list(function["arguments"].items())
        if not name or any(own.get(slot, name) != name for slot in (Slot.NAME, Slot.NAME_AGAIN)):
            raise ValueError("The call does not name one tool.")
        for (slot, key), (_, value) in pairwise(slots):
            if slot == Slot.KEY:
                pairs.append((key, value if has_types else schemas.typed(value, name, key, tools)))
        yield id, {"name": name, "arguments": values.as_object(pairs)}


def are_meant(text: str, tools: schemas.Tools, names: list[str]) -> bool:
    """Whether `text` is meant as calls, which have these `names` if they can be read.

    Llama 3's have no marker. There a tool's name tells, or without tools, that there are arguments.
    """
    if MARKER.search(text) or (names and not tools):
        return not re.fullmatch("\\s*\\{[^{\ud800-\udfff]*", text)
    named = re.findall(r'name"\s*:\s*"([^"]*)', text) + re.findall(r"[\w.-]+", text.split("{")[0])
    return set(names) <= tools.keys() if names else not tools.keys().isdisjoint(named)

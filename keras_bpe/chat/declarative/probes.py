"""The conversations that a template is rendered on. Roles are abbreviated to their initials."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from keras_bpe.chat.declarative.form import SPACES, Message

ROLES = {"s": "system", "u": "user", "a": "assistant", "o": "narrator"}
WORD = re.compile(r"Probe\d+Word")
# Each way of trimming leaves something else of this.
PADDED = "\n \t{}\t \n"

_ORDINARY = ("u", "ua", "uau", "uaua", "su", "sua", "suau", "suaua")
_AWKWARD = (
    SPACES + "{}" + SPACES,
    "\u200b\ufeff{}\0",
    "{} A  b\r\n\r\nc\n\n\n\td \"e\" 'f' \\n & <g h> %s {{{{ i }}}} É 1.0 中 😀?",
    "{} long" + " and longer" * 500,
)
_MOST_LITERALS = 300


class Probe(NamedTuple):
    messages: tuple[Message, ...]
    prompted: bool = False

    def as_json(self) -> bytes:
        messages = [message._asdict() for message in self.messages]
        return json.dumps({"messages": messages, "add_generation_prompt": self.prompted}).encode()


def probe(initials: str, shape: str = "{}", prompted: bool = False) -> Probe:
    """Each content is a word of its own, put into `shape`."""
    contents = (shape.format(f"Probe{at}Word") for at in range(len(initials)))
    return Probe(tuple(map(Message, map(ROLES.__getitem__, initials), contents)), prompted)


TWO_EXCHANGES = probe("uaua").messages


def all_probes(literals: Sequence[str]) -> list[Probe]:
    """`literals` are the template's own strings: a role or content that it looks for is there."""
    conversations = [*_every_order(), *_odd_contents(), *_with_literals(literals[:_MOST_LITERALS])]
    both = (Probe(messages, prompted) for messages in conversations for prompted in (False, True))
    return list(dict.fromkeys(both))


def _every_order() -> Iterator[tuple[Message, ...]]:
    short = ("".join(order) for size in range(1, 5) for order in product("sua", repeat=size))
    others = ("o", "uo", "uao", "ou", "oa", "os", "so", "oo", "uou", "uoa", "uaou", "uaoa")
    for initials in (*short, *others, "suaua", "ua" * 20, "s" + "ua" * 20 + "u"):
        yield probe(initials).messages
        yield probe(initials, PADDED).messages


def _odd_contents() -> Iterator[tuple[Message, ...]]:
    for initials in (*_ORDINARY, "uo"):
        yield from (probe(initials, shape).messages for shape in _AWKWARD)
        messages = probe(initials).messages
        for at, blank in product(range(len(messages)), ("", " \n")):
            yield (*messages[:at], messages[at]._replace(content=blank), *messages[at + 1 :])


def _with_literals(literals: Sequence[str]) -> Iterator[tuple[Message, ...]]:
    for literal in literals:
        for initials, content in (("ua", literal), ("suaua", f"{literal}x{literal}")):
            yield tuple(Message(ROLES[initial], content) for initial in initials)
    for role in ("tool", "Two Words", *filter(str.isidentifier, literals)):
        if role not in ROLES.values():
            yield (*probe("ua").messages, Message(role, "Text"))

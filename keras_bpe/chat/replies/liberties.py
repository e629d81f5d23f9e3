"""Edges for what models write though their templates do not. Each is made of the template's own."""

import re
from collections.abc import Iterator

from keras_bpe.chat.replies.alphabet import MARKER
from keras_bpe.chat.replies.grammar import Edge, Slot

_ID_MEMBER = re.compile(r',\s*"id":\s*"')
_RECIPIENT = re.compile(r"(.*)( to=\S*)", re.DOTALL)
_CHANNEL = re.compile(rf"({MARKER.pattern}\w+) (\w+)({MARKER.pattern})")
_CONSTRAIN = "<|constrain|>"


def with_liberties(edges: set[Edge]) -> set[Edge]:
    # Where the same text opens either, as gpt-oss's analysis does, it is reasoning.
    openings = {edge[:2] for edge in edges if edge.target == Slot.REASONING and edge.text.strip()}
    edges = {edge for edge in edges if edge.target != Slot.CONTENT or edge[:2] not in openings}
    edges |= {*_without_ids(edges), *_with_the_channel_first(edges)}
    return edges | set(_with_text_around_calls(edges))


def _into(edges: set[Edge], *targets: Slot) -> list[Edge]:
    return [edge for edge in edges if edge.target in targets]


def _without_ids(edges: set[Edge]) -> Iterator[Edge]:
    """Mistral's templates write an id after a call's name or in its JSON, and its models do not."""
    for into in _into(edges, Slot.ID):
        is_optional = into.source == Slot.NAME or _ID_MEMBER.fullmatch(into.text)
        for onward in (edge for edge in edges if edge.source == Slot.ID and is_optional):
            yield Edge(into.source, onward.text.removeprefix('"'), onward.target)


def _with_the_channel_first(edges: set[Edge]) -> Iterator[Edge]:
    """For ` to=f<|channel|>commentary json`, gpt-oss writes `<|channel|>commentary to=f json`."""
    for header in filter(None, (_CHANNEL.fullmatch(e.text) for e in _into(edges, Slot.OBJECT))):
        channel, kind, opening = header.groups()
        for edge in _into(edges, Slot.NAME):
            if recipient := _RECIPIENT.fullmatch(edge.text):
                yield edge._replace(text=recipient[1] + channel + recipient[2])
        for before in "", channel:
            for after in "", kind, _CONSTRAIN + kind:
                yield Edge(Slot.NAME, f"{before} {after}{opening}", Slot.OBJECT)


def _with_text_around_calls(edges: set[Edge]) -> Iterator[Edge]:
    """Where markers set the calls apart, text may stand before and after them."""
    openings = _into(edges, Slot.ID, Slot.NAME)
    marked = [e for e in openings if e.source == Slot.START and MARKER.match(e.text.lstrip())]
    if marked and all(edge.source != Slot.CONTENT for edge in openings):
        yield min(marked, key=lambda edge: (len(edge.text), edge))._replace(source=Slot.CONTENT)
    for edge in _into(edges, Slot.END):
        if Slot.ID <= edge.source <= Slot.STRING and MARKER.match(edge.text.rstrip()[-1:]):
            yield Edge(edge.source, f"{edge.text.rstrip()}\n\n", Slot.CONTENT)

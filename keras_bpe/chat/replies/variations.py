"""Widens the edges that a template showed to the replies that models really write."""

from collections.abc import Callable, Iterable, Iterator
from itertools import product

from keras_bpe.chat.replies.alphabet import MARKER
from keras_bpe.chat.replies.grammar import Edge, Slot

# Models write these though their templates may not.
MARKERS = ("<think>", "</think>", "<|constrain|>", "<|python_tag|>")

_CHANNELS = {"analysis": Slot.REASONING, "commentary": Slot.CONTENT, "final": Slot.CONTENT}


def widened(edges: set[Edge], unopened: Slot, spelled: Callable[[str], str]) -> set[Edge]:
    """`unopened` is what a reply starts with if nothing opens it. `spelled` makes the markers."""
    # Where the same text opens either, as gpt-oss's analysis does, it is reasoning.
    openings = {edge[:2] for edge in edges if edge.target == Slot.REASONING and edge.text.strip()}
    edges = {edge for edge in edges if edge.target != Slot.CONTENT or edge[:2] not in openings}
    edges = _in_parts(edges | set(_without_ids(edges)))
    edges |= {*_text_around_calls(edges), *_harmony(edges, spelled)}
    if Edge(Slot.START, "", Slot.CALL) in edges:  # As in Llama 3.
        edges.add(Edge(Slot.START, spelled("<|python_tag|>"), Slot.CALL))

    starts = _from(edges, Slot.START)
    blank = {e for e in starts if not e.text.strip() and e.target in _CHANNELS.values()}
    return {
        *(edges - blank),
        *(Edge(Slot.START, text, unopened) for text in ("", *(edge.text for edge in blank))),
        *(edge._replace(source=Slot.BETWEEN) for edge in starts - blank),
        Edge(Slot.BETWEEN, "", Slot.CONTENT),
        *(edge._replace(source=Slot.UNDECIDED) for edge in _from(edges, Slot.REASONING)),
    }


def _from(edges: Iterable[Edge], *sources: Slot) -> set[Edge]:
    return {edge for edge in edges if edge.source in sources}


def _in_parts(edges: set[Edge]) -> set[Edge]:
    """Parts an edge into what closes one part of a reply and what opens a call.

        REASONING -- "</think><tool_call>" --> NAME        becomes
        REASONING -- "</think>" --> BETWEEN                START -- "<tool_call>" --> NAME

    Then a part may follow any other. The first marker of a closing is enough for it.
    """
    into_calls = {e for e in edges if e.target.is_in_call and not e.source.is_in_call}
    openings = {(e.text.lstrip(), e.target) for e in _from(into_calls, Slot.START, Slot.CONTENT)}
    closings = [edge[:2] for edge in _from(edges - into_calls, Slot.REASONING)]
    parted = edges - into_calls
    for source, text, target in into_calls:
        fitting = [one for one, to in openings if to == target and text.endswith(one)]
        can_part = source == Slot.REASONING or MARKER.search(text)
        opening = min(fitting, key=len) if fitting and can_part else text.lstrip()
        parted.add(Edge(Slot.START, opening, target))
        if (closing := text.removesuffix(opening)).strip():
            closings.append((source, closing))
        else:
            parted.add(Edge(source, text, target))
    for source, text in list(closings):
        if source != Slot.START and MARKER.match(text.lstrip()):
            closings.append((source, text[: len(text) - len(text.lstrip()) + 1]))
    # The whitespace after a closing is what the template puts before a content.
    usual = {(e.source, e.text.strip()): e.text for e in edges if e.target == Slot.CONTENT}
    texts = ((source, usual.get((source, text.strip()), text)) for source, text in closings)
    return parted | {Edge(*one, Slot.BETWEEN) for one in texts}


def _without_ids(edges: set[Edge]) -> Iterator[Edge]:
    """Mistral's templates write an id after a call's name, and its models do not."""
    if any(edge.target == Slot.ID for edge in _from(edges, Slot.NAME)):
        yield from (edge._replace(source=Slot.NAME) for edge in _from(edges, Slot.ID))


def _text_around_calls(edges: set[Edge]) -> Iterator[Edge]:
    """Where markers set the calls apart, text may stand before and after them."""
    for source, text, target in edges:
        if source == Slot.START and target.is_in_call and MARKER.search(text):
            yield Edge(Slot.CONTENT, text.lstrip(), target)
        if source.is_in_call and target == Slot.END and MARKER.match(text.rstrip()[-1:]):
            yield Edge(source, f"{text.rstrip()}\n\n", Slot.BETWEEN)


def _harmony(edges: set[Edge], spelled: Callable[[str], str]) -> Iterator[Edge]:
    """gpt-oss's headers: a channel, a recipient before or after it, and perhaps a content type."""
    if any(e.text.startswith(spelled("<|channel|>commentary")) for e in _from(edges, Slot.NAME)):
        types = "", " json", " code", " <|constrain|>json", " <|constrain|>code"
        for (name, slot), type in product(_CHANNELS.items(), types):
            channel, ending = spelled(f"<|channel|>{name}"), spelled(f"{type}<|message|>")
            yield Edge(Slot.START, channel + ending, slot)
            yield Edge(Slot.START, f"{channel} to=functions.", Slot.NAME)
            yield from (Edge(Slot.NAME, text, Slot.OBJECT) for text in (ending, channel + ending))

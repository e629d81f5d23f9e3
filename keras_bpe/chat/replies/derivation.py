"""Derives a template's grammar from sample replies, and proves it on awkward ones."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import pairwise, product
from os.path import commonprefix
from typing import Any, NamedTuple

from keras_bpe.chat import samples
from keras_bpe.chat.encoder import Chats
from keras_bpe.chat.messages import Message
from keras_bpe.chat.model import ChatModel
from keras_bpe.chat.options import ChatOptions
from keras_bpe.chat.replies import schemas, variations
from keras_bpe.chat.replies.alphabet import MARKER, Alphabet
from keras_bpe.chat.replies.grammar import Edge, Grammar, Slot
from keras_bpe.chat.replies.reader import ReplyReader
from keras_bpe.chat.replies.slots import slots_in
from keras_bpe.engines.choice import EngineName
from keras_bpe.spec.description import Spec
from keras_bpe.spec.streaming import StreamRules

_SWITCH = re.compile(r"(?<![\w.'\"<|/])(?:enable_)?thinking\b(?!['\"])")


def reader_for(spec: Spec, engine: EngineName, options: ChatOptions) -> ReplyReader:
    """Raises a ValueError that says why, if the template's replies cannot be read back."""
    template = ChatModel.of(spec).template(for_tools=True)
    if options.tools and not template.profile(options.variables).capabilities.arguments:
        raise _Underivable("it writes no tool calls")
    make = template.learned(_reader_maker, options.variables, spec, engine)
    return make(schemas.by_name(options.tools))


def _reader_maker(variables: Any, spec: Spec, engine: EngineName) -> Callable[..., ReplyReader]:
    return _Derivation(spec, engine, variables).reader_maker()


class _Underivable(ValueError):
    def __str__(self) -> str:
        return (
            f"parse_reply cannot read this chat template's replies: {self.args[0]}. Read the text "
            "of decode yourself, or give another chat_template."
        )


class _Sample(NamedTuple):
    """A reply, and the ids of its mask, of its row through its stop, and of its prompt."""

    reply: Message
    masked: list[int]
    row: list[int]
    prompt: list[int]
    is_varied: bool  # Whether it has other variables than the caller's.


class _Derivation:
    """It reads the samples' ids and not their text, so the tokenizer's own ways count too."""

    def __init__(self, spec: Spec, engine: EngineName, variables: Mapping[str, Any]) -> None:
        self._spec, self._engine, self._variables = spec, engine, dict(variables)
        self._template = template = ChatModel.of(spec).template(for_tools=True)
        self._has_calls = template.profile(variables).capabilities.arguments is not None
        # Some templates write calls and no tools, and some fail without tools.
        self._tools, self._refusal = samples.TYPED_TOOLS, ""
        if not self._chats([[samples.USER]], {}, prompted=True).rows:
            self._tools = []
        self._samples = list(self._all_samples())
        for what, is_call in {"reply": False, "call": self._has_calls}.items():
            if not any(("tool_calls" in one.reply) == is_call for one in self._samples):
                raise _Underivable(f"an ordinary {what} is refused ({self._refusal.rstrip('.')})")

        controls = set(spec.control_ids.values())
        stops = set(template.aliased.stops(template.profile(variables).find_replies.framing.stops))
        seen = {id for one in self._samples for id in one.row + one.prompt}
        markers = controls & (seen | {*map(spec.ids.get, variations.MARKERS)}) | stops
        self._alphabet = Alphabet(StreamRules.of(spec, False, "replace", True), markers)
        self._stops = "".join(self._alphabet.markers[id] for id in stops)

    def reader_maker(self) -> Callable[..., ReplyReader]:
        try:
            edges = {edge for sample in self._samples for edge in self._edges(sample, True)}
            if any(edge.target == Slot.KEY for edge in edges):  # Then `{}` only looks like JSON.
                edges = {edge for sample in self._samples for edge in self._edges(sample, False)}
        except ValueError as error:
            raise _Underivable(error) from None

        def texts_into(slot: Slot) -> set[str]:
            return {edge.text for edge in edges if edge.target == slot}

        closings = {edge.text[:1] for edge in edges if edge.source == Slot.STRING}
        quotes = closings.intersection(text[-1:] for text in texts_into(Slot.STRING))
        if not (has_types := texts_into(Slot.STRING).isdisjoint(texts_into(Slot.VALUE))):
            edges = {edge for edge in edges if Slot.VALUE not in edge[::2]}
        # gpt-oss's <|end|> closes each part of a reply, and never the last.
        inner = "".join(edge.text for edge in edges)
        lasts = "".join(self._alphabet.spell(one.masked).rstrip()[-1:] for one in self._samples)
        stops = "".join(stop for stop in self._stops if stop in lasts or stop not in inner)
        edges = {part for edge in edges for part in _cut_at_stops(edge, stops)}

        unopened, think, end_think = self._unopened(), *map(self._spelled, variations.MARKERS[:2])
        is_inline = unopened != Slot.CONTENT or "</think>" in self._template.source
        if is_inline and not texts_into(Slot.REASONING):  # DeepSeek R1's template only cuts it off.
            edges.add(Edge(Slot.START, f"{think}\n", Slot.REASONING))
            edges.add(Edge(Slot.REASONING, f"\n{end_think}\n\n", Slot.CONTENT))
        edges = variations.widened(edges, unopened, self._spelled)
        grammar = Grammar(edges, stops, next(filter(MARKER.match, quotes), ""), has_types)
        self._prove(make := partial(ReplyReader, self._alphabet, grammar))
        return make

    def _all_samples(self) -> Iterator[_Sample]:
        """Some templates write reasoning only if thinking is switched on, so that is tried too."""
        calls = samples.replies(samples.WITH_TEXT) if self._has_calls else []
        switches = set(_SWITCH.findall(self._template.source))
        for variant in {}, *(dict.fromkeys(switches, on) for on in (True, False) if switches):
            more = samples.CALLS if calls and not variant else calls
            yield from self._sampled([samples.USER], [*samples.replies(), *more], variant)
            if calls:
                yield from self._sampled(samples.AFTER_A_TOOL, samples.replies() + calls, variant)

    def _sampled(self, context: list[Message], replies: Any, variant: Any) -> Iterator[_Sample]:
        """Without those that the template does not write whole."""
        prompts = [one.ids.tolist() for one in self._chats([context], variant, True).rows.values()]
        unweighted = [message | {"weight": 0} for message in context]
        rows = self._chats([[*unweighted, reply] for reply in replies], variant).rows
        for prompt, (at, row) in product(prompts, rows.items()):
            masked, ids = row.ids[row.mask], row.ids[: row.mask.nonzero()[0][-1] + 1]
            yield _Sample(replies[at], masked.tolist(), ids.tolist(), prompt, bool(variant))

    def _chats(self, conversations: Any, variant: Any, prompted: bool = False) -> Chats:
        options = ChatOptions.for_samples(self._tools, self._variables | variant, prompted)
        chats = Chats(conversations, options, self._spec, self._engine)
        self._refusal = next(iter(chats.skipped.values()), self._refusal)
        return chats

    def _spelled(self, text: str) -> str:
        for id, marker in self._alphabet.markers.items():
            text = text.replace(self._spec.tokens[id], marker)
        return text

    def _tail(self, ids: list[int]) -> str:
        """What follows the last message before the reply."""
        return re.split(f"{samples.RESULT}|{samples.QUESTION}", self._alphabet.spell(ids))[-1]

    def _edges(self, sample: _Sample, may_be_json: bool) -> Iterator[Edge]:
        text = self._tail(sample.row)
        if not (slots := slots_in(text, sample.reply, may_be_json)):
            return
        # The ids may begin with some of the prompt, as those under the mask can.
        opening, first = text[: slots[0].start], text[slots[0].start : slots[0].end]
        in_mask = self._alphabet.spell(sample.masked).partition(first)[0]
        starts = {len(commonprefix([opening, self._tail(sample.prompt)]))}
        starts.add(len(opening) - len(commonprefix([opening[::-1], in_mask[::-1]])))
        last_stop = max(opening.rfind(stop, 0, max(starts)) for stop in self._stops)
        starts |= {marker.start() for marker in MARKER.finditer(opening, 0, max(starts))}
        for start in starts:
            if start > last_stop:
                yield Edge(Slot.START, opening[start:], slots[0].slot)
        for one, following in pairwise(slots):
            yield Edge(one.slot, text[one.end : following.start], following.slot)
        yield Edge(slots[-1].slot, text[slots[-1].end :], Slot.END)

    def _unopened(self) -> Slot:
        """What a text is that starts a reply. DeepSeek R1's prompt opens the reasoning, say."""
        after_prompt, in_mask, is_open = set(), set(), False
        for sample in (one for one in self._samples if not one.is_varied):
            text, prompt = self._tail(sample.row), self._tail(sample.prompt).rstrip()
            is_open |= prompt.endswith(self._spelled("<think>"))
            for word in samples.THOUGHT, samples.ANSWER:
                if text.startswith(prompt) and text[len(prompt) :].lstrip().startswith(word):
                    after_prompt.add(word)
                if self._alphabet.spell(sample.masked).lstrip().startswith(word):
                    in_mask.add(word)
        if not is_open and samples.THOUGHT not in (after_prompt or in_mask):
            return Slot.CONTENT
        return Slot.UNDECIDED if samples.ANSWER in after_prompt | in_mask else Slot.REASONING

    def _prove(self, make: Callable[..., ReplyReader]) -> None:
        """Each awkward reply must come back, and no part of a call may pass for one."""

        def read(ids: list[int]) -> Message:
            (reader := make(schemas.by_name(samples.TYPED_TOOLS))).push(ids)
            return reader.finish()

        awkward = samples.AWKWARD_ANSWERS + (samples.AWKWARD_CALLS if self._has_calls else [])
        proofs = list(self._sampled([samples.USER], awkward, {}))
        calls = [one for one in proofs if one.reply is samples.AWKWARD_CALLS[0]]
        if self._has_calls and not calls:
            raise _Underivable("it does not write every text of an argument")
        for reply, masked, row, prompt, _ in proofs:
            # After a prompt that has closed the reasoning, a model writes none.
            is_possible = "reasoning_content" not in reply or row[: len(prompt)] == prompt
            if is_possible and _gist(read(masked)) != _gist(reply):
                what = "call" if "tool_calls" in reply else "content"
                raise _Underivable(f"a {what} with quotes and newlines does not come back")
        for reply, masked, *_ in calls:
            cut = (_gist(read(masked[:end]))[1] for end in range(len(masked)))
            if not set(cut) <= {"[]", _gist(reply)[1]}:
                raise _Underivable("a call that is cut short could pass for a whole one")


def _cut_at_stops(edge: Edge, stops: str) -> Iterator[Edge]:
    """An edge ends at its first stop. What follows the last may go on with the reply."""
    first, *others = re.split(f"[{stops}]", edge.text)
    yield Edge(edge.source, first, Slot.END if others else edge.target)
    if others and edge.target != Slot.END:
        yield Edge(Slot.END, others[-1], edge.target)


def _gist(message: Message) -> tuple[list[str], str]:
    """Its words and its calls. A template may change whitespace, and the order of arguments."""
    functions = [call["function"] for call in message.get("tool_calls", ())]
    words = f"{message.get('reasoning_content', '')} {message['content']}".split()
    return words, json.dumps(functions, sort_keys=True)

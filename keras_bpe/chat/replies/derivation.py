"""Derives a template's grammar from sample replies, and proves it on awkward ones."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from keras_bpe.chat.endings import Written
from keras_bpe.chat.messages import Conversation, Message, read
from keras_bpe.chat.model import ChatModel, Row
from keras_bpe.chat.options import ChatOptions
from keras_bpe.chat.replies import samples
from keras_bpe.chat.replies.alphabet import MARKER, Alphabet
from keras_bpe.chat.replies.grammar import Edge, Grammar, Slot
from keras_bpe.chat.replies.liberties import with_liberties
from keras_bpe.chat.replies.parser import ReplyParser, without_stops
from keras_bpe.chat.replies.slots import has_object, slots_in
from keras_bpe.chat.writing import Writer
from keras_bpe.documents.text import as_json
from keras_bpe.engines.choice import EngineName
from keras_bpe.spec.description import Spec
from keras_bpe.spec.streaming import StreamRules

_THINK, _END_THINK = "<think>", "</think>"
_SWITCH = re.compile(r"(?<![\w.'\"<|/])(?:enable_)?thinking\b(?!['\"])")
_MOST_REMEMBERED = 16


def parser_for(
    spec: Spec, engine: EngineName, has_tools: bool, variables: Mapping[str, Any]
) -> ReplyParser:
    """Raises a ValueError that says why, if the template's replies cannot be read back."""
    model, key = ChatModel.of(spec), (has_tools, as_json(variables))
    if (parser := model.parsers.get(key)) is None:
        try:
            parser = _Derivation(model, spec, engine, has_tools, variables).parser()
        except _Underivable as reason:
            raise ValueError(
                f"parse_reply cannot read this chat template's replies: {reason}. Read the text of "
                "decode yourself, or give another chat_template."
            ) from None
        if len(model.parsers) >= _MOST_REMEMBERED:
            model.parsers.clear()
        model.parsers[key] = parser
    return parser


class _Underivable(Exception):
    pass


class _Sample(NamedTuple):
    """A reply in its row, and the prompt that it answers."""

    reply: Message
    row: Row
    prompt: Row


class _Derivation:
    """It reads the samples' ids and not their text, so the tokenizer's own ways count too."""

    def __init__(
        self, model: ChatModel, spec: Spec, engine: EngineName, has_tools: bool, variables: Any
    ) -> None:
        self._model, self._engine, self._variables = model, engine, dict(variables)
        self._template = template = model.template(for_tools=True)
        capabilities, finder = template.habits(template.variables(variables))
        self._has_calls = capabilities.arguments is not None
        if has_tools and not self._has_calls:
            raise _Underivable("it writes no tool calls")
        # Some templates write calls and no tools, and some fail without tools.
        self._tools = samples.TOOLS
        if not self._rows([[samples.USER]], variables, prompted=True)[0]:
            self._tools = []
        self._samples = list(self._all_samples())
        if not any("tool_calls" not in sample.reply for sample in self._samples):
            raise _Underivable(f"an ordinary reply is refused ({self._last_refusal.rstrip('.')})")

        controls = set(spec.control_ids.values())
        stops = {*self._ids_of("".join(finder.framing.stops)), *(controls & {spec.pad_id})}
        seen = {id for sample in self._samples for row in sample[1:] for id in row.ids.tolist()}
        seen |= {spec.ids.get(token) for token in (_THINK, _END_THINK)}
        markers = controls & seen | stops
        self._alphabet = Alphabet(StreamRules.of(spec, False, "replace", True), markers)
        self._stops = "".join(map(self._alphabet.markers.__getitem__, stops))

    def parser(self) -> ReplyParser:
        calls = [
            self._own_text(one)
            for one in self._samples
            if one.reply == samples.reply(samples.WITH_TEXT)
        ]
        if self._has_calls and not calls:
            raise _Underivable(f"an ordinary call is refused ({self._last_refusal.rstrip('.')})")
        as_object = bool(calls) and has_object(calls[0])
        try:
            edges = {edge for sample in self._samples for edge in self._edges(sample, as_object)}
        except ValueError as error:
            raise _Underivable(error) from None

        def texts_into(slot: Slot) -> set[str]:
            return {edge.text for edge in edges if edge.target == slot}

        has_types = not texts_into(Slot.STRING) & texts_into(Slot.VALUE)
        closings = {edge.text[:1] for edge in edges if edge.source == Slot.STRING}
        quotes = closings.intersection(text[-1:] for text in texts_into(Slot.STRING))
        quote = next(filter(MARKER.match, quotes), "")
        if not has_types:
            edges = {edge for edge in edges if Slot.VALUE not in (edge.source, edge.target)}
        edges = with_liberties(edges | set(self._inline_reasoning(edges)))
        inner = "".join(edge.text for edge in edges)
        final_stops = "".join(stop for stop in self._stops if stop not in inner)
        grammar, opens = Grammar(edges, quote), self._opens_reasoning()
        calls_are_text = any(
            not MARKER.search(edge.text)
            for edge in edges
            if edge.source in (Slot.START, Slot.CONTENT) and edge.target in (Slot.ID, Slot.NAME)
        )
        parser = ReplyParser(
            self._alphabet, grammar, self._stops, final_stops, opens, has_types, calls_are_text
        )
        self._prove(parser)
        return parser

    def _all_samples(self) -> Iterator[_Sample]:
        """A caller may have switched thinking on or off in the prompt, so both are read too."""
        calls = samples.openings(samples.WITH_TEXT) if self._has_calls else []
        switches = set(_SWITCH.findall(self._template.source))
        variants = [dict.fromkeys(switches, on) for on in (True, False) if switches]
        for variant in {}, *variants:
            variables = self._variables | variant
            more = samples.CALLS if self._has_calls and not variant else calls
            yield from self._sampled([samples.USER], [*samples.openings(), *more], variables)
            if self._has_calls:
                yield from self._sampled(
                    samples.AFTER_A_TOOL, [*samples.openings(), *calls], variables
                )

    def _sampled(
        self, context: list[Message], replies: list[Message], variables: Any
    ) -> list[_Sample]:
        """Without those that the template does not write whole."""
        (prompt,) = self._rows([context], variables, prompted=True)
        rows = self._rows([[*context, reply] for reply in replies], variables)
        pairs = zip(replies, rows, strict=True)
        return [_Sample(reply, row, prompt) for reply, row in pairs if row and prompt]

    def _rows(
        self, conversations: Sequence[list[Message]], variables: Any, prompted: bool = False
    ) -> list[Row | None]:
        options = ChatOptions.of(
            tools=self._tools,
            add_generation_prompt=prompted,
            trusted_roles=(),
            template_variables=variables,
            date="2025-01-31",
            on_error="skip",
        )
        numbered: dict[int, Conversation] = dict(enumerate(map(read, conversations)))
        written = {}
        for at, result in Writer(self._template, options)(numbered).items():
            if isinstance(result, str):
                self._last_refusal = result
            else:
                written[at] = result
        rows = dict(
            zip(written, self._model.tokenize([*written.values()], self._engine), strict=True)
        )
        return list(map(rows.get, numbered))

    def _ids_of(self, text: str) -> list[int]:
        return self._model.tokenize([Written(text, [])], self._engine)[0].ids.tolist()

    def _tail(self, ids: Any) -> str:
        """What follows the last message before the reply."""
        text = self._alphabet.spell(ids.tolist())
        return text.rpartition(samples.RESULT if samples.RESULT in text else samples.QUESTION)[2]

    def _own_text(self, sample: _Sample) -> str:
        """From the last message before the reply, through the reply's stop."""
        return self._tail(sample.row.ids[: sample.row.mask.nonzero()[0][-1] + 1])

    def _start(self, sample: _Sample) -> int:
        """Where in `_own_text` the model starts to write."""
        return len(os.path.commonprefix([self._own_text(sample), self._tail(sample.prompt.ids)]))

    def _generated(self, sample: _Sample) -> str:
        return self._own_text(sample)[self._start(sample) :]

    def _edges(self, sample: _Sample, as_object: bool) -> Iterator[Edge]:
        text = without_stops(self._own_text(sample), self._stops)
        if not (slots := slots_in(text, sample.reply, as_object)):
            return
        # The ids may begin with some of the prompt, as those under the mask can.
        masked = self._alphabet.spell(sample.row.ids[sample.row.mask].tolist())
        opening = text[: slots[0].start]
        in_mask = masked.rpartition(text[slots[0].start : slots[0].end])[0][::-1]
        mask_start = len(opening) - len(os.path.commonprefix([opening[::-1], in_mask]))
        latest = max(self._start(sample), mask_start)
        last_stop = max((opening.rfind(stop, 0, latest) for stop in self._stops), default=-1)
        markers = (marker.start() for marker in MARKER.finditer(opening, last_stop + 1, latest))
        for start in {self._start(sample), mask_start, *markers}:
            if start > last_stop:
                yield Edge(Slot.START, opening[start:], slots[0].slot)
        for one, following in pairwise(slots):
            yield Edge(one.slot, text[one.end : following.start], following.slot)
        yield Edge(slots[-1].slot, text[slots[-1].end :], Slot.END)

    def _spelled(self, token: str) -> str:
        return self._alphabet.spell(self._ids_of(self._model.aliased.put_in(token))).strip()

    def _inline_reasoning(self, edges: set[Edge]) -> Iterator[Edge]:
        """Templates such as DeepSeek R1's write no reasoning, and cut it off a content instead."""
        if any(edge.source == Slot.REASONING for edge in edges):
            return
        if _END_THINK not in self._template.source:
            return
        opening, closing = self._spelled(_THINK), self._spelled(_END_THINK)
        yield Edge(Slot.START, f"{opening}\n", Slot.REASONING)
        if any(self._tail(one.prompt.ids).rstrip().endswith(opening) for one in self._samples):
            yield Edge(Slot.START, "", Slot.REASONING)
        for _, text, target in (edge for edge in edges if edge.source == Slot.START):
            yield Edge(Slot.REASONING, f"\n{closing}\n\n{text.rpartition(closing)[2]}", target)

    def _opens_reasoning(self) -> bool:
        usual = self._samples[0].prompt
        prompt = self._tail(usual.ids)
        texts = (self._own_text(one) for one in self._samples if one.prompt is usual)
        goes_on = (text[len(prompt) :].lstrip() for text in texts if text.startswith(prompt))
        is_open = prompt.rstrip().endswith(self._spelled(_THINK))
        return is_open or any(text.startswith(samples.THOUGHT) for text in goes_on)

    def _prove(self, parser: ReplyParser) -> None:
        """Each awkward reply must come back so that it renders as before, and no part of one."""
        awkward = samples.AWKWARD_ANSWERS + (samples.AWKWARD_CALLS if self._has_calls else [])
        proofs = self._sampled([samples.USER], awkward, self._variables)
        if self._has_calls and not any(one.reply is samples.AWKWARD_CALLS[0] for one in proofs):
            raise _Underivable("it does not write every text of an argument")
        parsed = [parser.read(self._generated(one), samples.TOOLS) for one in proofs]
        again = self._rows([[samples.USER, message] for message in parsed], self._variables)
        for proof, message, row in zip(proofs, parsed, again, strict=True):
            is_same = row is not None and row.ids.tolist() == proof.row.ids.tolist()
            if not is_same or _functions(message) != _functions(proof.reply):
                what = "call" if "tool_calls" in proof.reply else "content"
                raise _Underivable(
                    f"a {what} with quotes, brackets and newlines does not come back"
                )
        for proof in (one for one in proofs if one.reply is samples.AWKWARD_CALLS[0]):
            text = self._generated(proof)
            for end in range(len(text)):
                if _functions(parser.read(text[:end], samples.TOOLS)) not in (
                    "[]",
                    _functions(proof.reply),
                ):
                    raise _Underivable("a call that is cut short could pass for a whole one")


def _functions(message: Message) -> str:
    """Each call's name and arguments, whose order a template may change."""
    return json.dumps([call["function"] for call in message.get("tool_calls", ())], sort_keys=True)

"""Learns what input a template takes and how it frames a reply, from made-up conversations."""

import json
import re
from collections.abc import Callable
from itertools import product
from os.path import commonprefix
from typing import Any

from keras_bpe.chat import samples
from keras_bpe.chat.adapting import Capabilities
from keras_bpe.chat.aliases import AliasedSpec
from keras_bpe.chat.masks import Framing, ReplyFinder, shared_length
from keras_bpe.chat.messages import Message
from keras_bpe.chat.passages import Search
from keras_bpe.chat.samples import ANSWER, THOUGHT, USER
from keras_bpe.chat.sandbox import Rendered
from keras_bpe.chat.shortening import INSTRUCTION_ROLES

_ARGUMENTS = f'{{"key":  "{ANSWER}"}}'  # No serializer writes two spaces.
_RESULTS = {"image": None}, ["image", {"type": "image", "image": None}]
_EACH_TYPE = {"key": '<&"\n', "a": 1, "b": 0.5, "c": True, "d": None, "e": ["x"], "f": {"g": 1}}
_USUAL_WORDS = "true false null none think <think></think>"  # A system message may switch these.
_ENDING, _ID = 16, samples.IDS[0]
_REPLY, _RESULT = samples.reply(content=ANSWER), samples.result()
_UNREASONED = {"reasoning_content": ""}
_REASONED = {"reasoning_content": THOUGHT, "thinking": THOUGHT}
_ONLY_PARTS = Capabilities(
    frozenset(("user", "assistant", "tool")), frozenset(), False, dict, {"content": []}
)


class Prober:
    """Its methods raise a ValueError if the template spells a control token without its alias.

    Args:
        render: Takes the variables of one conversation.
        given: The caller's variables as text. A token that they spell is rightly left as text.
    """

    def __init__(
        self, render: Callable[[dict[str, Any]], Rendered], aliased: AliasedSpec, given: str
    ) -> None:
        self._render, self._aliased, self._given = render, aliased, given

    def capabilities(self) -> Capabilities:
        takes_text = USER["content"] in self._text(USER)
        user, reply = (m if takes_text else _ONLY_PARTS.adapted(m) for m in (USER, _REPLY))
        needs_reasoning = not self._text(user, reply) and bool(
            self._text(user, reply | _UNREASONED)
        )
        more = _UNREASONED if needs_reasoning else {}
        arguments, no_content = self._way_to_call(user, "" if takes_text else [], more)
        given = _ARGUMENTS if arguments is str else {"key": ANSWER}
        call = _call(given) | no_content | more
        before = {"user": [], "assistant": [user], "tool": [user, call]}
        before |= {role: [] for role in INSTRUCTION_ROLES}

        def with_content(role: str, content: Any) -> str:
            own = (_RESULT if role == "tool" else {"role": role}) | {"content": content} | more
            return self._text(*before[role], own, *([user] if role in INSTRUCTION_ROLES else []))

        def takes_parts(role: str) -> bool:
            text = with_content(role, [{"type": "text", "text": "PartWord"}])
            return "PartWord" in text and not re.search(r"text\W+PartWord\W*[}\]]", text)

        def with_id(id: str | None) -> str:
            result = samples.result(id) if takes_text else _ONLY_PARTS.adapted(samples.result(id))
            return self._text(user, call | _call(given, id), result)

        usual = with_id(_ID)
        return Capabilities(
            frozenset(filter(takes_parts, before)),
            frozenset(role for role in before if "PartWord" in with_content(role, "PartWord")),
            all(json.dumps(value) in with_content("tool", value) for value in _RESULTS),
            arguments,
            no_content,
            needs_reasoning,
            writes_reasoning=THOUGHT in self._text(user, reply | _REASONED),
            # An id that is not written does no harm, and may be what pairs a result with its call.
            takes_no_id=not usual or (_ID in usual and bool(with_id(None))),
            takes_any_id=not usual or bool(with_id(f"call_{_ID * 3}")),
        )

    def framing(self, capabilities: Capabilities, end_tokens: frozenset[str]) -> Framing:
        call = _call({"key": ANSWER}) | {"content": ""}
        user, reply, calling, result = map(capabilities.adapted, (USER, _REPLY, call, _RESULT))
        within, last = self._attempt(user, reply, user), self._attempt(user, reply)
        closes_turns = bool(self._closing(within))
        closings = [self._closing(last)]
        # A marker that also stands between two calls is no stop, as in DeepSeek V3.
        twice = self._text(user, calling | {"tool_calls": calling["tool_calls"] * 2})
        inner = "".join(twice.split(ANSWER)[1:-1]) if twice.count(ANSWER) > 1 else ""
        if closes_turns and capabilities.arguments:
            closing = self._closing(self._attempt(user, calling))
            closings.append("" if closing in inner else closing)
        rests = [(one.text or "").partition(ANSWER)[2] for one in (within, last)]
        framing = Framing(
            self._prompt_after(user),
            self._prompt_after(user, calling, result),
            closes_turns,
            has_tags=bool(within.generated or last.generated),
            stops=end_tokens.union(filter(None, closings)),
            ending="" if closes_turns else commonprefix(rests).rstrip(),
        )
        finder = ReplyFinder(framing, self._aliased.alias_pattern)
        after_text = _stop_of(finder, within, _REPLY)
        after_call = _stop_of(finder, self._attempt(user, calling, result), call)
        after_call = "" if after_call in inner and after_call not in framing.stops else after_call
        return framing._replace(
            stops=framing.stops.union(filter(None, (after_text, after_call))),
            stop_after_text=after_text,
            stop_after_call=after_call,
        )

    def frame(self, capabilities: Capabilities, finder: ReplyFinder) -> frozenset[str]:
        """The words and markers that the template writes within replies of each kind."""
        call = _call(_EACH_TYPE) | {"content": ""}
        twice = call | {"tool_calls": call["tool_calls"] * 2}
        said = {"content": "ProbeReply"}
        words = finder.words(f"{finder.framing.prompt} {finder.framing.prompt_after_tool}")
        words = (words - finder.framing.stops) | finder.words(self._aliased.put_in(_USUAL_WORDS))
        for kind, more in product((_REPLY, call, twice, call | said), ({}, _REASONED)):
            reply = kind | more
            answers = [_RESULT] * len(reply.get("tool_calls", ()))
            for rest in (
                [],
                [*answers, _REPLY | more],
                [*answers, *([_REPLY] if answers else []), USER],
            ):
                messages = [USER, reply, *rest]
                rendered = self._attempt(*map(capabilities.adapted, messages))
                search = Search(text := rendered.text or "")
                found = (one["content"] and search(one["content"]) for one in messages)
                places = [[span] if span else [] for span in found]
                for spans in finder(rendered, messages, places).values():
                    words |= finder.words(*(text[slice(*finder.inside(text, s))] for s in spans))
        return frozenset(words)

    def _way_to_call(
        self, user: Message, empty: Any, more: Message
    ) -> tuple[type | None, dict[str, Any]]:
        """Of the ways that get a call written, the shortest that still closes its turn."""
        for kind, arguments in (dict, {"key": ANSWER}), (str, _ARGUMENTS):
            ways: list[dict[str, Any]] = [{"content": empty}, {}, {"content": None}]
            texts = [self._text(user, _call(arguments) | way | more) for way in ways]
            # A template that expects text prints a dict as Python does, or fails.
            written = [
                text for text in texts if ANSWER in text and str({"key": ANSWER}) not in text
            ]
            if written:
                as_closed = (text for text in written if text[-_ENDING:] == written[0][-_ENDING:])
                return kind, ways[texts.index(min(as_closed, key=len))]
        return None, {"content": empty}

    def _prompt_after(self, *messages: Message) -> str:
        """What follows the last turn, or what the prompt adds within it."""
        prompted, plain = self._attempt(*messages, prompted=True), self._attempt(*messages)
        if not (text := prompted.text):
            return ""
        shared = shared_length(text, plain.text or text, self._aliased.alias_pattern)
        last_turn_end = prompted.turns[-1][1] if prompted.turns else shared
        is_last = "Probe" not in text[last_turn_end:]
        return text[min(shared, last_turn_end) if is_last else shared :]

    def _closing(self, rendered: Rendered) -> str:
        """The last marker of a reply's turn, or the next marker if no loop wrote that reply."""
        text = rendered.text or ""
        if (start := text.rfind(ANSWER)) < 0:
            return ""
        end = next((end for low, end, *_ in rendered.turns if low <= start < end), None)
        markers = self._aliased.alias_pattern.findall(text, start, end or len(text))
        return markers[-1 if end else 0] if markers else ""

    def _text(self, *messages: Message) -> str:
        return self._attempt(*messages).text or ""

    def _attempt(self, *messages: Message, prompted: bool = False) -> Rendered:
        variables = {"messages": messages, "add_generation_prompt": prompted}
        has_calls = any("tool_calls" in message for message in messages)
        rendered = Rendered() if has_calls else self._render(variables)
        if rendered.text is None:  # A template for tools may fail without them.
            rendered = self._render(variables | {"tools": samples.TOOLS})
        spelled = self._aliased.token_pattern.findall(rendered.text or "")
        if spelled := [token for token in spelled if token not in self._given]:
            raise ValueError(
                f"it puts {spelled[0]!r} together from parts, so that a caller's data could too. "
                "Write the token whole"
            )
        if self._aliased.has_partial_alias(rendered.text or ""):
            raise ValueError("it cuts a control token apart")
        return rendered


def _stop_of(finder: ReplyFinder, rendered: Rendered, reply: Message) -> str:
    """The marker that ends `reply`, which stands between a user's message and a third."""
    text = rendered.text or ""
    question, word = text.find(USER["content"]), text.find(ANSWER)
    if word < 0:
        return ""
    third = text.find("Probe", word + 1)
    places = [[(question, question + 1)], [(word, word + len(ANSWER))], [(third, third + 1)]]
    spans = finder(rendered, [USER, reply, USER], places)[1]
    return finder.last_marker(text, spans[0]) if spans else ""


def _call(arguments: Any, id: str | None = _ID) -> Message:
    return {"role": "assistant", "tool_calls": [samples.call(arguments, id=id)]}

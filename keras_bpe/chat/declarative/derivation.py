"""Derives the declarative form of a Jinja template, and holds it to the original on every probe."""

import datetime
import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import groupby
from os.path import commonprefix
from typing import Any

from keras_bpe.chat.declarative.form import (
    ANY_ROLE,
    ChatTemplate,
    Pair,
    content_bounds,
    escaped,
    neighbours,
    unescaped,
)
from keras_bpe.chat.declarative.marker_finder import MarkerFinder
from keras_bpe.chat.declarative.reading import Probe, Reader
from keras_bpe.chat.messages import read
from keras_bpe.chat.model import ChatModel
from keras_bpe.chat.options import SOME_DAY, ChatOptions
from keras_bpe.chat.samples import ROLES, all_plain, plain
from keras_bpe.chat.sandbox import Rendered
from keras_bpe.chat.template import Template
from keras_bpe.chat.writing import Writer
from keras_bpe.spec.description import AddedToken, Spec
from keras_bpe.spec.markers import literals

_LONGEST_PROBED_LITERAL, _MOST_LITERALS = 100, 300
_BLANK = "blank"
_ORDINARY = neighbours(["system", "user", "assistant", "user"]) | neighbours(["user", "assistant"])

# What a form may do without: a role, blank contents, or two roles as neighbours.
Feature = str | Pair


def derive(spec: Spec, variables: Mapping[str, Any], date: Any = None) -> ChatTemplate:
    """Returns a form that accepts only the kinds of conversation that it writes as `encode_chat`.

    Without a `date`, the form has fields for today's.

    Raises:
        ValueError: If it cannot do so even for turns of user and assistant in alternation.
    """
    options = ChatOptions.of(template_variables=variables, date=date or SOME_DAY)
    is_dated = date is None and "strftime_now" in (spec.chat_template or "")
    try:
        template, finder = ChatModel(spec).template(for_tools=False), MarkerFinder(spec)
        conversations = dict.fromkeys(all_plain(_plain_literals(template.source, finder)))
        probes = [Probe(one, prompted) for one in conversations for prompted in (False, True)]
        shared = template.variables(options.variables) | {"tools": options.tools}

        def render(date: datetime.datetime | None) -> dict[Probe, Rendered]:
            results = template.sandbox.render(list(map(_as_json, probes)), shared, date)
            spelled = (
                one._replace(text=one.text and _as_form(one.text, template)) for one in results
            )
            return dict(zip(probes, spelled, strict=True))

        rendered = render(options.date)
        guess = Reader(render(None) if is_dated else rendered, finder).guess()
        form = _restricted(guess, _unsupported(guess, rendered, finder))
        return _with_mask(form, template, options)
    except ValueError as error:
        advice = "Give it a fixed date, use" if is_dated else "Use"
        raise ValueError(
            f"This chat template cannot be reproduced exactly: {str(error).rstrip('.')}. {advice} "
            "Tokenizer.encode_chat, which runs any template, or pass ChatEncoder a template of "
            "your own, as docs/chat-encoder.md shows."
        ) from None


def _as_json(probe: Probe) -> bytes:
    messages = [message._asdict() for message in probe.messages]
    return json.dumps({"messages": messages, "add_generation_prompt": probe.prompted}).encode()


def _as_form(text: str, template: Template) -> str:
    """A marker that has no alias came from a variable, and stays text."""
    aliased = template.aliased
    return aliased.spelled_out(aliased.token_pattern.sub(lambda found: escaped(found[0]), text))


def _with_mask(form: ChatTemplate, template: Template, options: ChatOptions) -> ChatTemplate:
    """Reads off `encode_chat`'s row for two exchanges what is under loss, and the added stop."""
    messages = plain("uaua")
    written = Writer(template, options)({0: read([one._asdict() for one in messages])})[0]
    if isinstance(written, str):
        raise ValueError(written)
    margins, stop_follows = {}, False
    # Tags may mark one reply in several blocks.
    starts, ends = ({span[at] for span in written.mask if span[0] < span[1]} for at in (0, 1))
    spans = zip(sorted(starts - ends), sorted(ends - starts), strict=False)
    replies = [_as_form(written.text[start:end], template) for start, end in spans]
    turns = {"assistant": form.turns["assistant"], "last_assistant": form.last_assistant}
    for (name, turn), message in zip(turns.items(), messages[1::2], strict=True):
        if turn:
            before, after = next(one for one in replies if message.content in one).split(
                message.content
            )
            start, end = content_bounds(turn)
            margins[name] = [
                commonprefix([before[::-1], turn[:start][::-1]])[::-1],
                commonprefix([after, turn[end:]]),
            ]
            # As in Command R7B, where the form has each turn begin with the end of the one before.
            if name == "assistant" and (closing := turn[end:]):
                stop_follows = after.startswith(closing) and after != closing
    last = form.last_assistant or form.turns["assistant"]
    ending = _as_form(written.text, template).rpartition(messages[-1].content)[2]
    ending = ending.removeprefix(last[content_bounds(last)[1] :])
    ending = ending if ending != form.end or len(written.text) in ends else ""
    return replace(
        form, reply_margins=margins, end_after_reply=ending, stop_follows_reply=stop_follows
    )


def _plain_literals(source: str, finder: MarkerFinder) -> list[str]:
    """Without those that hold a marker: whatever the template makes of one, we keep it as text."""
    distinct = dict.fromkeys(literals(source))
    short = (text for text in distinct if 0 < len(text) <= _LONGEST_PROBED_LITERAL)
    return [text for text in short if finder.split(text) == [text]][:_MOST_LITERALS]


def _unsupported(
    guess: ChatTemplate, rendered: Mapping[Probe, Rendered], finder: MarkerFinder
) -> set[Feature]:
    """The features without which `guess` agrees with the template on every probe."""
    features = {probe: _features(probe) for probe in rendered}
    dropped: set[Feature] = set()
    # With the plainest probes first, a mismatch is blamed on as few features as can be.
    for probe in sorted(rendered, key=lambda probe: list(map(len, features[probe]))):
        is_accepted = all(map(dropped.isdisjoint, features[probe]))
        if is_accepted and not _agrees(guess, probe, rendered[probe], finder):
            if not any(features[probe]):
                raise ValueError(_mismatch(probe, rendered[probe]))
            dropped |= next(filter(None, features[probe]))
    return dropped


def _features(probe: Probe) -> list[set[Feature]]:
    """What a conversation needs beyond the ordinary, from the most dispensable to the least."""
    roles = [message.role for message in probe.messages]
    unusual = set(roles) - {ROLES[initial] for initial in "sua"}
    return [
        {ANY_ROLE} if unusual else set(),
        {pair for pair in neighbours(roles) - _ORDINARY if unusual.isdisjoint(pair)},
        {_BLANK for message in probe.messages if not message.content.strip()},
        {role for role in roles if role == "system"},
    ]


def _agrees(guess: ChatTemplate, probe: Probe, expected: Rendered, finder: MarkerFinder) -> bool:
    """Whether both write the same text, and every marker in it is the template's own."""
    try:
        written = list(guess.write(*probe, SOME_DAY))
    except KeyError:
        return False
    if "".join(text for text, _ in written) != unescaped(expected.text or "\0"):
        return False
    parts = (part for text, own in written for part in (finder.split(text) if own else [text]))
    found = finder.split(expected.text or "")
    return _joined(parts) == _joined(unescaped(p) if isinstance(p, str) else p for p in found)


def _joined(parts: Iterable[str | AddedToken]) -> list[Any]:
    runs = groupby(filter(None, parts), lambda part: isinstance(part, str))
    return ["".join(map(str, run)) if is_text else list(run) for is_text, run in runs]


def _mismatch(probe: Probe, rendered: Rendered) -> str:
    outcome = f"fails ({rendered.error})" if rendered.text is None else f"writes {rendered.text!r}"
    messages = list(map(tuple, probe.messages))
    return f"for {messages!r:.200} it {outcome:.300}, which no fixed text around messages gives"


def _restricted(template: ChatTemplate, dropped: set[Feature]) -> ChatTemplate:
    turns = {role: turn for role, turn in template.turns.items() if role not in dropped}
    if "system" in dropped:  # Or else the turn for any role would write system messages.
        turns.pop(ANY_ROLE, None)
    roles = [None, *turns]
    return replace(
        template,
        turns=turns,
        user_after_system=template.user_after_system if "system" in turns else None,
        forbidden=tuple((one, two) for one in roles for two in roles if (one, two) in dropped),
        allow_blank=_BLANK not in dropped,
    )

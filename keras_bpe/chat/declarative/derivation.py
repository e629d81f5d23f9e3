"""Derives the declarative form of a Jinja template, and holds it to the original on every probe."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import groupby
from typing import Any

from keras_bpe.chat.declarative.form import ANY_ROLE, ChatTemplate, Pair, neighbours
from keras_bpe.chat.declarative.marker_finder import MarkerFinder
from keras_bpe.chat.declarative.probes import ROLES, Probe, all_probes
from keras_bpe.chat.declarative.reading import Reader
from keras_bpe.chat.sandbox import Rendered, Sandbox, checked_date, named_tokens
from keras_bpe.spec.description import AddedToken, Spec
from keras_bpe.spec.markers import literals

_LONGEST_PROBED_LITERAL = 100
_BLANK = "blank"
_ORDINARY = neighbours(["system", "user", "assistant", "user"]) | neighbours(["user", "assistant"])

# What a form may do without: a role, blank contents, or two roles as neighbours.
Feature = str | Pair


def derive(source: str, spec: Spec, variables: Mapping[str, Any], date: Any = None) -> ChatTemplate:
    """Returns a form that accepts only the kinds of conversation that it writes as `source` does.

    Raises:
        ValueError: If it cannot do so even for turns of user and assistant in alternation.
    """
    date = checked_date(date)
    try:
        sandbox, finder = Sandbox(source), MarkerFinder(spec)
        probes = all_probes(_plain_literals(source, finder))
        inputs = [probe.as_json() for probe in probes]
        results = sandbox.render(inputs, {**named_tokens(spec), **variables}, date)
        rendered = dict(zip(probes, results, strict=True))
        guess = Reader(rendered, finder).guess()
        return _restricted(guess, _unsupported(guess, rendered, finder))
    except ValueError as error:
        raise ValueError(
            f"This chat template cannot be reproduced exactly: {error}. Use "
            "Tokenizer.encode_chat, which runs any template, or pass ChatEncoder a template of "
            "your own, as docs/chat-encoder.md shows."
        ) from None


def _plain_literals(source: str, finder: MarkerFinder) -> list[str]:
    """Without those that hold a marker: whatever the template makes of one, we keep it as text."""
    distinct = dict.fromkeys(literals(source))
    short = (text for text in distinct if 0 < len(text) <= _LONGEST_PROBED_LITERAL)
    return [text for text in short if finder.split(text) == [text]]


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
        written = list(guess.write(*probe))
    except KeyError:
        return False
    if "".join(text for text, _ in written) != expected.text:
        return False
    parts = (part for text, own in written for part in (finder.split(text) if own else [text]))
    return _joined(parts) == _joined(finder.split(expected.text))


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

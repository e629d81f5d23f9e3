"""Keeps each tool's result with its call, whether a template pairs them by order or by id."""

from collections.abc import Callable, Sequence
from hashlib import sha256
from itertools import count, groupby
from typing import Any

Messages = list[dict[str, Any]]


def in_order_of_calls(messages: Messages, roles: Sequence[str]) -> Messages:
    """Sorts each run of results whose ids say which calls they answer."""
    ordered: Messages = []
    waiting: list[Any] = []
    for role, pairs in groupby(zip(roles, messages, strict=True), key=lambda pair: pair[0]):
        run = [message for _, message in pairs]
        if role != "tool":
            waiting = [call.get("id") for one in run for call in one.get("tool_calls", ())]
        elif all(waiting.count(one.get("tool_call_id", ...)) == 1 for one in run):
            run.sort(key=lambda one: waiting.index(one["tool_call_id"]))
            answered = [one["tool_call_id"] for one in run]
            if lacking := [
                id for id in waiting[: waiting.index(answered[-1])] if id not in answered
            ]:
                raise ValueError(
                    f"Message {len(ordered)}: The call {lacking[0]!r:.60} has no result, so that "
                    "the next would be taken for it. Add its result, or remove the call."
                )
        ordered += run
    return ordered


def with_ids(messages: Messages, is_taken: Callable[[Any], bool]) -> Messages:
    """Replaces each id that is not taken, in the call and in its result, by nine characters."""
    made_up = (sha256(b"%d" % number).hexdigest()[:9] for number in count())
    renamed: Messages = []
    waiting: list[tuple[Any, Any]] = []  # The old and the new id of each call without a result.
    for message in messages:
        if calls := message.get("tool_calls"):
            new = [one if is_taken(one.get("id")) else one | {"id": next(made_up)} for one in calls]
            waiting = waiting if renamed and "tool_calls" in renamed[-1] else []
            waiting += [(a.get("id"), b.get("id")) for a, b in zip(calls, new, strict=True)]
            message = message | {"tool_calls": new}
        elif message["role"] == "tool" and waiting:
            own = message.get("tool_call_id")
            id = waiting.pop(next((at for at, ids in enumerate(waiting) if ids[0] == own), 0))[1]
            message = message if is_taken(own) else message | {"tool_call_id": id}
        renamed.append(message)
    return renamed

"""Goes on from sampled ids: finds what the template writes between a reply and the next.

It renders the new messages after a *stand-in* for the conversation so far, which is one question
and one reply, and takes what follows that reply's stop:

    (a question)  ... </tool_call><|im_end|>   \\n<|im_start|>user ... <|im_start|>assistant\\n
    the stand-in                               what is appended
"""

import re
from contextlib import suppress
from functools import partial
from itertools import product, takewhile
from typing import Any

from keras_bpe.chat import messages, samples
from keras_bpe.chat.endings import Written
from keras_bpe.chat.messages import Conversation, Message
from keras_bpe.chat.model import ChatModel
from keras_bpe.chat.options import ChatOptions
from keras_bpe.chat.replies.calls import MADE_UP_ID
from keras_bpe.chat.replies.derivation import reader_for
from keras_bpe.chat.template import Template
from keras_bpe.chat.writing import Writer
from keras_bpe.documents.conversations import usual_role
from keras_bpe.engines.choice import EngineName
from keras_bpe.spec.description import Spec

_ADVICE = "Use encode_chat on the whole conversation"
_ANSWER = samples.reply(content=samples.ANSWER)


def extension(
    ids: list[int], given: Any, options: ChatOptions, spec: Spec, engine: EngineName
) -> list[int]:
    """The ids of the `given` messages and the generation prompt, as they follow `ids`."""
    model = ChatModel.of(spec)
    template = model.template(for_tools=bool(options.tools))
    framing = template.profile(options.variables).find_replies.framing
    stops = template.aliased.stops(framing.stops)
    if not ids or ids[-1] not in stops or (len(ids) > 1 and ids[-2] in stops):
        raise ValueError(
            f"The ids must end in one stop token, of {sorted(stops)}, but end in {ids[-3:]}. Give "
            "a prompt and its whole reply, without padding. Let a reply that was cut off go on."
        )
    new = messages.read([given] if isinstance(given, dict) else given).messages
    new = [one | {"role": usual_role(one["role"])} for one in new]
    results = _in_order(list(takewhile(lambda one: one["role"] == "tool", new)))
    new, stop = results + new[len(results) :], stops[ids[-1]]
    if new[0]["role"] in template.learned(_roles_that_need_history, options.variables, template):
        raise ValueError(
            "extend_chat cannot follow this chat template: what it writes for a "
            f"{new[0]['role']!r} message depends on the earlier turns. {_ADVICE}."
        )

    call_stop = framing.stop_after_call != framing.stop_after_text and framing.stop_after_call
    answers = results or ([{}] if stop == call_stop else [])
    names = [one.get("name", samples.NAMES[0]) for one in answers]
    expected, text = _written_after(template, options, names, new)
    if results and samples.NAMES[0] in names and samples.NAMES[0] in text:
        reply = list(takewhile(lambda id: id not in stops, ids[-2::-1]))[::-1] + ids[-1:]
        if len(names := _called(reply, options, spec, engine)) != len(results):
            raise ValueError(
                f"The reply has {len(names)} calls, and there are {len(results)} results. This "
                'template writes the tool of each, so give them their "name".'
            )
        expected, text = _written_after(template, options, names, new)
    if expected != stop and (expected == call_stop or not framing.closes_turns):
        if stop in (framing.stop_after_text, call_stop):
            raise ValueError(
                f"The reply ends in {spec.tokens[ids[-1]]}, after which this template takes no "
                f"{new[0]['role']!r} message. {_ADVICE}."
            )
        text = expected + text  # In GLM, the usual stop is what opens the next turn.
    # With the stop, since the text after a marker is encoded otherwise than a text's start.
    return model.tokenize([Written(stop + text, [])], engine)[0].ids[1:].tolist()


def _in_order(results: list[Message]) -> list[Message]:
    """The calls are not at hand. But the ids that a reader made up for them tell their order."""
    ids = [MADE_UP_ID.fullmatch(str(one.get("tool_call_id"))) for one in results]
    are_made_up = all(ids) and len({id and id[1] for id in ids}) == 1
    return sorted(results, key=lambda one: one["tool_call_id"]) if are_made_up else results


def _written_after(
    template: Template, options: ChatOptions, names: Any, new: Any, *earlier: Message
) -> tuple[str, str]:
    """The stop of a stand-in that calls the tools `names`, and the text after it."""
    ids = (one.get("tool_call_id") for one in new)
    calls = [samples.call({}, name, id) for name, id in zip(names, ids, strict=False)]
    reply = samples.reply() | {"tool_calls": calls} if calls else _ANSWER
    before, after = ([one | {"weight": 0} for one in own] for own in (earlier, new))
    conversation = Conversation([*before, samples.USER, reply, *after])
    written = Writer(template, options)({0: conversation})[0]
    if isinstance(written, str) and not written.startswith(("Message 0:", "Message 1:")):
        raise ValueError(re.sub(r"(?<=^Message )\d+", lambda at: str(int(at[0]) - 2), written))
    if isinstance(written, str) or not written.mask:
        raise ValueError(f"This template writes no reply that has {len(calls)} calls. {_ADVICE}.")
    finder, text = template.profile(options.variables).find_replies, written.text
    ends = [(finder.last_marker(text, span), finder.inside(text, span)[1]) for span in written.mask]
    stop, at = next((end for end in ends if end[0] in finder.framing.stops), ends[-1])
    return stop, text[at + len(stop) :]


def _roles_that_need_history(variables: Any, template: Template) -> set[str]:
    """Those for which more before the stand-in changes what follows, as if calls are numbered."""
    roles, system = set(), {"role": "system", "content": samples.TEXT}
    for tools, start, count in product((samples.TOOLS, None), ([], [system]), range(3)):
        options = ChatOptions.for_samples(tools, variables, prompted=True)
        new = list(map(samples.result, samples.IDS[:count])) or [samples.USER]
        history = *(start + samples.AFTER_A_TOOL if count else new), _ANSWER
        written_after = partial(_written_after, template, options, samples.NAMES[:count], new)
        with suppress(ValueError):  # Then the caller's own messages will show what is wrong.
            if written_after() != written_after(*history):
                roles.add(new[0]["role"])
    return roles


def _called(ids: list[int], options: ChatOptions, spec: Spec, engine: EngineName) -> list[str]:
    """The names of the calls in `ids`, which begin with some of the prompt."""
    controls = set(spec.control_ids.values())
    for start in (at for at, id in enumerate(ids) if id in controls):
        (reader := reader_for(spec, engine, options)).push(ids[start:])
        if calls := reader.finish()["tool_calls"]:
            return [call["function"]["name"] for call in calls]
    return []

"""Goes on from sampled ids: finds what the template writes between a reply and the next.

It renders the new messages after a *stand-in* for the conversation so far, which is one question
and one reply, and takes what follows that reply's stop:

    ProbeQuestion ... </tool_call><|im_end|>   \\n<|im_start|>user ... <|im_start|>assistant\\n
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
_NUMBER, _NAMES = re.compile(r"^Message (\d+)"), {"0": "The question", "1": "The reply"}


def extension(
    ids: list[int], given: Any, options: ChatOptions, spec: Spec, engine: EngineName
) -> list[int]:
    """The ids of the `given` messages and the generation prompt, as they follow `ids`."""
    model = ChatModel.of(spec)
    template = model.template(for_tools=bool(options.tools))
    framing = template.profile(options.variables).find_replies.framing
    stops = {template.aliased.id_of(stop): stop for stop in framing.stops}
    if not ids or ids[-1] not in stops or (len(ids) > 1 and ids[-2] in stops):
        raise ValueError(
            f"The ids must end in one stop token, of {sorted(stops)}, but end in {ids[-3:]}. Give "
            "a prompt and its whole reply, without padding. Let a reply that was cut off go on."
        )
    new = messages.read([given] if isinstance(given, dict) else given).messages
    results = _in_order(list(takewhile(lambda one: usual_role(one["role"]) == "tool", new)))
    new, stop = results + new[len(results) :], stops[ids[-1]]
    if template.learned(_depends_on_history, options.variables, template, bool(results)):
        raise ValueError(
            f"extend_chat cannot follow this chat template: what it writes for a {new[0]['role']!r} "
            f"message depends on the earlier turns. {_ADVICE}."
        )

    ends_call = stop == framing.stop_after_call != framing.stop_after_text
    names = [one.get("name", samples.NAMES[0]) for one in results or [{}] if results or ends_call]
    expected, text = _written_after(template, options, names, new)
    if samples.NAMES[0] in text and results:  # The template names the tool, and a result does not.
        names = _called(ids, len(results), options, spec, engine)
        expected, text = _written_after(template, options, names, new)
    if expected != stop and not framing.closes_turns:  # The stop opens the next turn, as in GLM.
        if stop in (framing.stop_after_text, framing.stop_after_call):
            raise ValueError(
                f"The reply ends in {spec.tokens[ids[-1]]}, which opens the turn of another role "
                f"than {new[0]['role']!r}. {_ADVICE}."
            )
        text = expected + text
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
    if isinstance(written, str):  # It is to count only the caller's messages.
        raise ValueError(
            _NUMBER.sub(lambda n: _NAMES.get(n[1]) or f"Message {int(n[1]) - 2}", written)
        )
    if not written.mask:
        raise ValueError(f"extend_chat cannot tell where this template ends a reply. {_ADVICE}.")
    finder = template.profile(options.variables).find_replies
    stopped = (
        s for s in written.mask if finder.last_marker(written.text, s) in finder.framing.stops
    )
    span = next(stopped, written.mask[-1])
    stop = finder.last_marker(written.text, span)
    return stop, written.text[finder.inside(written.text, span)[1] + len(stop) :]


def _depends_on_history(variables: Any, template: Template, has_results: bool) -> bool:
    """Whether more before the stand-in changes what follows it, as where calls are numbered."""
    earlier = [*(samples.AFTER_A_TOOL if has_results else [samples.USER]), _ANSWER]
    histories = earlier, [{"role": "system", "content": samples.TEXT}, *earlier]
    counts = (1, 2) if has_results else (0,)
    for tools, history, count in product((samples.TOOLS, None), histories, counts):
        options = ChatOptions.for_samples(tools, variables, prompted=True)
        new = list(map(samples.result, samples.IDS[:count])) or [samples.USER]
        written_after = partial(_written_after, template, options, samples.NAMES[:count], new)
        with suppress(ValueError):  # Then the caller's own messages will show what is wrong.
            if written_after() != written_after(*history):
                return True
    return False


def _called(
    ids: list[int], count: int, options: ChatOptions, spec: Spec, engine: EngineName
) -> list[str]:
    """The names of the last `count` calls. They are read from ever earlier control tokens."""
    controls = set(spec.control_ids.values())
    for start in (at for at in range(len(ids) - 2, -1, -1) if ids[at] in controls):
        (reader := reader_for(spec, engine, options)).push(ids[start:])
        if len(calls := reader.finish()["tool_calls"]) == count:
            return [call["function"]["name"] for call in calls]
        if ids[start] == ids[-1]:
            break
    raise ValueError(
        f"This template writes the name of each result's tool, but the reply does not end in "
        f'{count} calls. Give each result its "name".'
    )

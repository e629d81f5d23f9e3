"""Checks of `reply_reader` and `extend_chat` that hold for any template."""

import json
import random
from itertools import pairwise

from keras_bpe.chat.model import ChatModel
from keras_bpe.core.vocabulary import setup_of
from tests.support import chat_shapes
from tests.support.chat_shapes import calling
from tests.support.chat_templates import message

TEXTS = ("content", "reasoning_content")
QUESTION = message("user", "Hi")


def functions(reply):
    return [json.dumps(one["function"], sort_keys=True) for one in reply.get("tool_calls", ())]


def streamed(tokenizer, ids, cuts, tools=None, **options):
    """The message, after checking that the pieces of each push add up to it."""
    reader = tokenizer.reply_reader(tools, **options)
    pieces = [reader.push(ids[start:end]) for start, end in pairwise([0, *cuts, len(ids)])]
    whole = reader.finish()
    for key in TEXTS:
        text = "".join(piece[key] for piece in pieces)
        has_stopped = whole["finish_reason"] in ("stop", "tool_calls")
        assert whole[key] == text if has_stopped else whole[key].startswith(text)
    calls = [call for piece in pieces for call in piece["tool_calls"]]
    assert calls == whole["tool_calls"] or (whole["finish_reason"] == "length" and not calls)
    return whole


def parsed_in_any_division(tokenizer, ids, tools=None, chance=random, **options):
    whole = tokenizer.parse_reply(ids, tools, **options)
    for cuts in range(len(ids)), sorted(chance.sample(range(len(ids)), len(ids) // 9)):
        again = streamed(tokenizer, ids, cuts, tools, **options)
        assert functions(again) == functions(whole)
        assert again | {"tool_calls": []} == whole | {"tool_calls": []}
    return whole


def tools_for(tokenizer):
    """Some templates write calls, and no tools."""
    rows = tokenizer.encode_chat([QUESTION], chat_shapes.TOOLS, on_error="skip")
    return chat_shapes.TOOLS if len(rows) else None


def rendered_replies(tokenizer, chance):
    """Each reply that the template writes, with its ids."""
    replies = [
        calling(
            *(chat_shapes.awkward_arguments(chance) for _ in range(at % 3)),
            content="Let me see é." if at % 3 == 0 or at % 4 == 1 else "",
            reasoning_content="Hm, {so}." if at % 4 == 2 else "",
        )
        for at in range(12)
    ]
    tools = tools_for(tokenizer)
    rows = tokenizer.encode_chat([[QUESTION, one] for one in replies], tools, on_error="skip")
    prompts = tokenizer.encode_chat([QUESTION], tools, True, on_error="skip")
    prompt = "".join(tokenizer.decode_batch(prompts))
    for row, (index, mask) in enumerate(
        zip(rows.text_index, rows.to_list("assistant_mask"), strict=True)
    ):
        reply, ids = replies[index], rows[row][mask].tolist()
        # After a prompt that has closed the reasoning, a model writes none.
        goes_on = tokenizer.decode(rows[row]).startswith(prompt.rstrip())
        if not reply["reasoning_content"] or (goes_on and "Hm" in tokenizer.decode(ids)):
            yield reply, ids


def check_reading(name, tokenizer):
    """Returns how many replies were read."""
    chance, controls = random.Random(name), setup_of(tokenizer).spec.control_ids
    replies = list(rendered_replies(tokenizer, chance))
    tools = chat_shapes.TOOLS if any(reply["tool_calls"] for reply, _ in replies) else None
    for given, ids in replies:
        parsed = parsed_in_any_division(tokenizer, ids, tools, chance)
        assert functions(parsed) == functions(given)
        assert parsed["finish_reason"] == ("tool_calls" if given["tool_calls"] else "stop")
        # gpt-oss's template writes a content beside calls just as it writes reasoning.
        if parsed["content"] or not given["tool_calls"]:
            assert [parsed[key] for key in TEXTS] == [given[key] for key in TEXTS]
        assert "".join(map(parsed.get, TEXTS)) == "".join(map(given.get, TEXTS))

        for end in chance.sample(range(len(ids)), min(len(ids), 4)):
            cut = parsed_in_any_division(tokenizer, ids[:end], tools, chance)
            assert functions(cut) == functions(given)[: len(cut["tool_calls"])]
            assert cut["finish_reason"] != "malformed"
            assert not any(token in cut[key] for key in TEXTS for token in controls)
        for _ in range(4):
            check_mutated(tokenizer, given, ids, tools, chance)
    return len(replies)


def check_mutated(tokenizer, given, ids, tools, chance):
    """Some ids are dropped, repeated or replaced. Each call then has only what is still written."""
    at, length = chance.randrange(len(ids)), chance.choice([0, 1, 1, 5])
    ids = ids[:at] + chance.choices(ids, k=chance.choice([0, 1, 2])) + ids[at + length :]
    reply = parsed_in_any_division(tokenizer, ids, tools, chance)
    text = tokenizer.decode(ids)
    assert len(reply["tool_calls"]) <= len(given["tool_calls"])
    assert not (reply["tool_calls"] and reply["finish_reason"] == "malformed")
    for function in (call["function"] for call in reply["tool_calls"]):
        words = function["name"], *function["arguments"]
        assert all(word in text or json.dumps(word)[1:-1] in text for word in words)


def is_stop(tokenizer, id):
    template = ChatModel.of(setup_of(tokenizer).spec).template(for_tools=True)
    return id in template.aliased.stops(template.profile({}).find_replies.framing.stops)


def check_extending(tokenizer):
    """Follows a tool loop. Returns at how many turns the template kept the history as it was."""
    tools, kept = tools_for(tokenizer), 0
    options = {"add_generation_prompt": True, "date": "2025-01-31", "on_error": "skip"}
    first, second = calling({"city": "Brest"}), calling({"city": "Kiel"}, {}, first_id=1)
    if not len(tokenizer.encode_chat([QUESTION, second], tools, on_error="skip")):
        second = calling({"city": "Kiel"}, first_id=1)
    history = [message("system", "Rules"), QUESTION]
    if not len(tokenizer.encode_chat(history, tools, **options)):
        history = [QUESTION]
    for reply in first, second, message("assistant", "Soon."), calling({}, first_id=3):
        new = [
            message("tool", f"Result {id}", tool_call_id=id, name=call["function"]["name"])
            for call in reply.get("tool_calls", ())
            for id in [call["id"]]
        ] or [message("user", "And then?")]
        history += reply | {"weight": 1}, *new
        rows = tokenizer.encode_chat(history, tools, **options)
        history[-len(new) - 1] = reply | {"weight": 0}
        if not len(rows):
            return kept
        expected, end = rows[0].tolist(), rows.assistant_mask.nonzero()[0][-1] + 1
        controls = setup_of(tokenizer).spec.control_ids.values()
        while expected[end - 1] not in controls:
            end -= 1
        ids = expected[:end]
        if "tool_calls" in reply and not is_stop(tokenizer, ids[-1]):
            # The template leaves out the stop at which the model ended this reply.
            stop = tokenizer.encode_chat([QUESTION, reply], tools, on_error="skip")[0][-1]
            ids, expected = [*ids, stop], [*ids, stop, *expected[end:]]
        extended = tokenizer.extend_chat(ids, new, tools, date=options["date"])
        assert extended == expected, tokenizer.decode(extended[end:])
        kept += 1
    return kept

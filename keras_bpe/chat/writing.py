"""Writes conversations out with a template, and checks each result."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from keras_bpe.chat import checks, endings
from keras_bpe.chat.endings import Written
from keras_bpe.chat.masks import Replies
from keras_bpe.chat.messages import Conversation, Message, Parts, text_of
from keras_bpe.chat.options import ChatOptions
from keras_bpe.chat.pairing import with_ids
from keras_bpe.chat.passages import Passages, Span
from keras_bpe.chat.sandbox import Rendered
from keras_bpe.chat.template import Profile, Template, UnusableTemplate
from keras_bpe.documents.conversations import usual_role
from keras_bpe.documents.text import as_json

_REQUEST_BYTES = 2**15
_THINKING = re.compile(
    r"\s*(?P<start><([\w:]*think)>)(?P<thought>.*?)(?P<end></\2>)(?P<rest>.*)", re.DOTALL
)


class _Job(NamedTuple):
    row: int
    conversation: Conversation
    profile: Profile
    request: bytes


class Writer:
    """For one template and one call's options."""

    def __init__(self, template: Template, options: ChatOptions) -> None:
        self._template, self._options = template, options
        self._variables = template.variables(options.variables)
        self._profile = template.profile(options.variables)
        self._shared = as_json([options.tools, options.variables]).encode(errors="replace")

    def __call__(self, conversations: Mapping[int, Conversation]) -> dict[int, Written | str]:
        """By row, its text or why it is bad. A bad one may end the work, if none is skipped."""
        results: dict[int, Written | str] = {}
        jobs, doubtful = [], {}
        for row, conversation in conversations.items():
            try:
                jobs.append(self._job(row, conversation))
            except UnusableTemplate:
                raise
            except ValueError as error:
                results[row] = str(error)
        for job, rendered in self._rendered(jobs):
            messages, given = job.conversation.messages, job.request + self._shared
            passages = Passages(messages, rendered, self._template.separators, given)
            if rendered.text and not passages.are_sure:
                doubtful[job.row] = self._tagged(job, passages), rendered, passages
            else:
                results[job.row] = self._result(job, rendered, passages, None)
        for job, tagged in self._rendered([job for job, *_ in doubtful.values()]):
            _, rendered, passages = doubtful.pop(job.row)
            results[job.row] = self._result(job, rendered, passages, tagged.text)
        for row, (job, rendered, passages) in doubtful.items():
            results[row] = self._result(job, rendered, passages, None)
        return results

    def _job(self, row: int, conversation: Conversation) -> _Job:
        own = conversation.variables
        profile = (
            self._template.profile({**self._options.variables, **own}) if own else self._profile
        )
        messages = [
            self._shown(*numbered, profile) for numbered in enumerate(conversation.messages)
        ]
        if any("tool_calls" in message for message in messages):
            messages = with_ids(messages, profile.capabilities.takes_id)
        last = messages[-1]
        if self._options.continue_final_message and (
            last["role"] != "assistant" or "tool_calls" in last
        ):
            raise ValueError("continue_final_message needs a last reply that has no tool calls.")
        conversation = conversation._replace(messages=messages)
        return _Job(row, conversation, profile, self._request(conversation, profile))

    def _shown(self, index: int, message: Message, profile: Profile) -> Message:
        """With its usual role, and with aliases for the control tokens that it may spell."""
        trusted = self._options.trusted_roles
        if (role := usual_role(message["role"])) != message["role"]:
            message = message | {"role": role}
        if trusted is None and role == "assistant" and self._control_token_in(message):
            message = self._with_thinking_read(message, profile)
            if token := self._control_token_in(message):
                raise ValueError(
                    f"Message {index}: This reply spells the control token {token!r}. Put calls in "
                    '"tool_calls" and reasoning in "reasoning_content". Or else give '
                    'trusted_roles=["assistant"] to make it that token, or trusted_roles=() '
                    "to keep it as text (--trusted-role assistant, or none)."
                )
        if trusted and role in trusted:
            keys = message.keys() & {"content", "reasoning_content"}
            return message | {key: self._trusted(message[key]) for key in keys}
        return message

    def _control_token_in(self, reply: Message) -> str | None:
        text = text_of(reply["content"]) + "\n" + reply.get("reasoning_content", "")
        return found[0] if (found := self._template.aliased.token_pattern.search(text)) else None

    def _with_thinking_read(self, reply: Message, profile: Profile) -> Message:
        """A whole `<think>` block at its start is its reasoning, if that is a marker here."""
        aliased, block = self._template.aliased, _THINKING.fullmatch(text_of(reply["content"]))
        if not block or "reasoning_content" in reply or block["end"] not in aliased.markers:
            return reply
        if not profile.capabilities.writes_reasoning:  # It expects the block within the content.
            start, end = map(aliased.put_in, block.group("start", "end"))
            return reply | {"content": start + block["thought"] + end + block["rest"]}
        thought = {"reasoning_content": block["thought"].strip("\n")}
        reply = reply | {"content": block["rest"].lstrip()}
        return reply | thought if block["thought"].strip() else reply

    def _trusted(self, content: Any) -> Any:
        if isinstance(content, list | Parts):
            return type(content)(map(self._trusted, content))
        if isinstance(content, dict):
            return {key: self._trusted(value) for key, value in content.items()}
        return self._template.aliased.put_in(content) if isinstance(content, str) else content

    def _request(self, conversation: Conversation, profile: Profile) -> bytes:
        *messages, last = conversation.messages
        if self._options.continue_final_message:
            last = last | {"content": text_of(last["content"]) + endings.UNFINISHED}
        adapted = list(map(profile.capabilities.adapted, [*messages, last]))
        tools = {"tools": conversation.tools} if conversation.tools else {}
        try:
            return as_json({**conversation.variables, "messages": adapted, **tools}).encode()
        except UnicodeEncodeError:
            raise ValueError("It has a lone surrogate, which UTF-8 cannot hold.") from None

    def _tagged(self, job: _Job, passages: Passages) -> _Job:
        tagged = job.conversation._replace(messages=passages.tagged())
        return job._replace(request=self._request(tagged, job.profile))

    def _rendered(self, jobs: list[_Job]) -> Iterator[tuple[_Job, Rendered]]:
        """Where a batch meets a limit, each of it is tried alone, to find the one to blame."""
        options, pending = self._options, deque(_batches(jobs))
        shared = {"add_generation_prompt": options.add_generation_prompt, "tools": options.tools}
        render = partial(self._template.sandbox.render_batches, variables=self._variables | shared)
        while pending:
            try:
                requests = ([job.request for job in batch] for batch in list(pending))
                for results in render(requests, date=options.date):
                    yield from zip(pending.popleft(), results, strict=True)
            except ValueError as limit:
                if len(batch := pending.popleft()) > 1:
                    pending.extendleft([job] for job in reversed(batch))
                    continue
                yield batch[0], Rendered(error=str(limit))
                if not options.skips_errors:
                    return

    def _result(
        self, job: _Job, rendered: Rendered, passages: Passages, tagged_text: str | None
    ) -> Written | str:
        try:
            return self._checked(job, rendered, passages, tagged_text)
        except ValueError as error:
            return self._template.aliased.spelled_out(str(error))

    def _checked(
        self, job: _Job, rendered: Rendered, passages: Passages, tagged_text: str | None
    ) -> Written:
        if (text := rendered.text) is None:
            raise ValueError(f"The chat template rejects it: {rendered.error}")
        messages, (capabilities, find_replies) = job.conversation.messages, job.profile
        places = passages.places(tagged_text)
        replies = find_replies(rendered, messages, places)
        checks.check_mask(messages, places, replies)
        for index, spans in replies.items():
            if "tool_calls" in messages[index]:
                own = checks.without(text, spans, places[index]) if capabilities.arguments else ""
                checks.check_calls(index, messages[index], own)
        if not (self._options.add_generation_prompt or self._options.continue_final_message):
            checks.check_stops(text, messages, replies, find_replies)
        if tools := job.conversation.tools or self._options.tools:
            taken = [span for spans in (*places, *replies.values()) for span in spans]
            checks.check_tools(tools, checks.without(text, [(0, len(text))], taken))
        return self._ended(job, text, self._learned(job, text, replies, places))

    def _learned(self, job: _Job, text: str, replies: Replies, places: list[list[Span]]) -> Replies:
        """The replies for the mask. A prompt is still good without one that holds foreign text."""
        learned, finder = {}, job.profile.find_replies
        for index, spans in replies.items():
            if not (message := job.conversation.messages[index]).get("weight", 1):
                continue
            if not (words := checks.foreign_words(text, message, spans, places[index], finder)):
                learned[index] = spans
            elif not (self._options.add_generation_prompt or self._options.continue_final_message):
                raise ValueError(
                    f"Message {index}: Within this reply the template writes words that are not "
                    f"the model's, and would be trained on: {', '.join(sorted(words)[-6:])}. Give "
                    'results as messages with the role "tool", or give this reply "weight": 0.'
                )
        return learned

    def _ended(self, job: _Job, text: str, weighted: Replies) -> Written:
        messages, options = job.conversation.messages, self._options
        written = Written(text, [span for spans in weighted.values() for span in spans])
        if options.continue_final_message:
            return endings.unfinished(written)
        if options.add_generation_prompt:
            return written
        finder, end_token = job.profile.find_replies, self._template.aliased.end_token
        return endings.with_stops(written, messages, weighted, finder, end_token)


def _batches(jobs: Iterable[_Job]) -> Iterator[list[_Job]]:
    batch, size = [], 0
    for job in jobs:
        batch.append(job)
        if (size := size + len(job.request)) >= _REQUEST_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch

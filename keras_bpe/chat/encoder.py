"""From conversations to ids, with no control token from the caller's data."""

import datetime
import json
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from keras_bpe.chat import messages as conversations
from keras_bpe.chat.aliases import AliasedSpec
from keras_bpe.chat.masks import ReplyFinder, Span
from keras_bpe.chat.messages import REASONING_KEYS, Capabilities
from keras_bpe.chat.probing import probe
from keras_bpe.chat.sandbox import (
    Rendered,
    Sandbox,
    checked_date,
    checked_variables,
    named_tokens,
)
from keras_bpe.documents.text import conversation_records
from keras_bpe.engines.choice import EngineName, Engines
from keras_bpe.engines.interface import Tokens
from keras_bpe.spec import checks
from keras_bpe.spec.description import Spec
from keras_bpe.spec.ragged import row_splits_of

_REQUEST_BYTES = 2**18
_THINKING = ("<think>", "</think>")

# Tokenizers that differ only in their settings share one, and its process ends with the last.
_encoders: WeakKeyDictionary[Spec, "_JinjaEncoder"] = WeakKeyDictionary()


class ChatOptions(NamedTuple):
    """Those of `Tokenizer.encode_chat`, checked."""

    tools: list[Any] | None
    add_generation_prompt: bool
    trusted_roles: Collection[str]
    variables: Mapping[str, Any]
    date: datetime.datetime
    skips_errors: bool

    @classmethod
    def of(
        cls,
        tools: Any = None,
        add_generation_prompt: bool = False,
        trusted_roles: Iterable[str] = (),
        template_variables: Mapping[str, Any] | None = None,
        date: datetime.date | str | None = None,
        on_error: str = "raise",
    ) -> "ChatOptions":
        return cls(
            json.loads(conversations.as_json(conversations.checked_tools(tools))),
            checks.flag("add_generation_prompt", add_generation_prompt),
            checks.token_list("trusted_roles", trusted_roles),
            checked_variables(template_variables),
            checked_date(date),
            checks.one_of("on_error", on_error, ("raise", "skip")) == "skip",
        )


class ChatRows(NamedTuple):
    token_ids: np.ndarray
    row_splits: np.ndarray
    assistant_mask: np.ndarray | None
    skipped: dict[int, str]


def encode_chats(given: Any, options: ChatOptions, spec: Spec, engine: EngineName) -> ChatRows:
    listed = list(conversation_records(given))
    if spec not in _encoders:
        _encoders[spec] = _JinjaEncoder(spec)
    return _encoders[spec].encode(listed, options, engine)


class _Prepared(NamedTuple):
    row: int
    messages: list[dict[str, Any]]
    request: bytes


class _JinjaEncoder:
    """Holds a template's sandbox, and a tokenizer in which only its aliases are control tokens."""

    def __init__(self, spec: Spec) -> None:
        if spec.chat_template is None:
            raise ValueError(
                "This tokenizer has no chat template. Load the whole folder of a chat model, or "
                "give the text of a Jinja template as chat_template."
            )
        self._source, self._named_tokens = spec.chat_template, named_tokens(spec)
        self._aliased = aliased = AliasedSpec(spec)
        self._sandbox = Sandbox(self._source, aliased.aliases)
        self._engines = Engines(aliased.spec)
        self._allowed = self._engines.tables.allowed_mask(frozenset(aliased.aliases.values()))
        self._thinking = [token for token in _THINKING if token in aliased.aliases]
        ends = (
            spec.tokens[id] for id in (spec.end_id, *spec.preferences.end_ids) if id is not None
        )
        self._stops = {aliased.aliases.get(token, "") for token in ends}
        self._last_probed: tuple[str, Capabilities, ReplyFinder] | None = None

    def encode(self, given: Sequence[Any], options: ChatOptions, engine: EngineName) -> ChatRows:
        """The tokens, and the reason for each conversation that is left out."""
        variables = {
            name: self._aliased.put_in(value)
            if name.endswith("_token") and type(value) is str
            else value
            for name, value in (self._named_tokens | dict(options.variables)).items()
        }
        key, probed = json.dumps(variables, ensure_ascii=False), self._last_probed
        if probed is None or probed[0] != key:
            probed = self._last_probed = (key, *self._probe(key))
        _, capabilities, find_replies = probed
        variables |= {"add_generation_prompt": options.add_generation_prompt}
        variables |= {} if options.tools is None else {"tools": options.tools}
        skipped: dict[int, str] = {}

        def reject(row: int, problem: object) -> None:
            if not options.skips_errors:
                raise BadConversation(row, str(problem)) from None
            skipped[row] = str(problem)

        texts, replies = [], []
        for batch in _requests(self._prepared(given, capabilities, options, reject)):
            results = self._render([one.request for one in batch], variables, options.date)
            for one, rendered in zip(batch, results, strict=True):
                try:
                    if rendered.text is None:
                        reason = self._aliased.spelled_out(rendered.error)
                        raise ValueError(f"The chat template rejects it: {reason}")
                    if not rendered.text:
                        raise ValueError("The chat template writes nothing. Check the roles.")
                    replies.append(find_replies(rendered, one.messages))
                    texts.append(rendered.text)
                except ValueError as error:
                    reject(one.row, error)
        tokens = self._engines.direct(engine).encode(texts, self._allowed, "characters")
        ids, mask = self._aliased.real_ids(tokens.ids), _mask(tokens, texts, replies)
        return ChatRows(ids, tokens.row_splits, mask, dict(sorted(skipped.items())))

    def _prepared(
        self, given: Sequence[Any], capabilities: Capabilities, options: ChatOptions, reject: Any
    ) -> Iterator[_Prepared]:
        for row, conversation in enumerate(given):
            try:
                messages, tools = conversations.read(conversation, capabilities)
                shown = [self._shown(message, options.trusted_roles) for message in messages]
                own_tools = {} if tools is None else {"tools": tools}
                request = conversations.as_json({"messages": shown} | own_tools)
            except ValueError as error:
                reject(row, error)
                continue
            if (tools or options.tools) and "tools" not in self._source:
                warnings.warn("This chat template does not write tools.", stacklevel=4)
            if "tool_calls" not in self._source and any("tool_calls" in one for one in messages):
                warnings.warn("This chat template does not write tool calls.", stacklevel=4)
            yield _Prepared(row, messages, request)

    def _shown(self, message: dict[str, Any], trusted_roles: Collection[str]) -> dict[str, Any]:
        """The message as the template gets it."""
        if message["role"] in trusted_roles:
            keys = message.keys() & {"content", *REASONING_KEYS}
            return message | {key: self._trusted(message[key]) for key in keys}
        content = message.get("content") if message["role"] == "assistant" else None
        if isinstance(content, str) and any(token in content for token in self._thinking):
            warnings.warn(
                "An assistant's content spells <think> or </think>, which stays plain text. Put "
                'the reasoning in "reasoning_content", or pass trusted_roles=["assistant"].',
                stacklevel=5,
            )
        return message

    def _trusted(self, content: Any) -> Any:
        if isinstance(content, list):
            return list(map(self._trusted, content))
        if isinstance(content, dict):
            return {key: self._trusted(value) for key, value in content.items()}
        return self._aliased.put_in(content) if isinstance(content, str) else content

    def _probe(self, variables: str) -> tuple[Capabilities, ReplyFinder]:
        def render(inputs: Sequence[Any]) -> list[Rendered]:
            requests = list(map(conversations.as_json, inputs))
            return self._sandbox.render(requests, json.loads(variables), datetime.datetime.now())

        try:
            capabilities, framing = probe(render, self._aliased, variables)
        except ValueError as error:
            raise ValueError(f"This chat template cannot be used: {error}.") from None
        return capabilities, ReplyFinder(framing, self._aliased.alias_pattern, self._stops)

    def _render(
        self, requests: list[bytes], variables: Mapping[str, Any], date: datetime.datetime
    ) -> list[Rendered]:
        """Where a limit is met, each is tried alone, which finds the one that is to blame."""
        try:
            return self._sandbox.render(requests, variables, date)
        except ValueError as error:
            if len(requests) == 1:
                return [Rendered(error=str(error))]
        return [self._render([request], variables, date)[0] for request in requests]


class BadConversation(ValueError):
    def __init__(self, row: int, problem: str) -> None:
        super().__init__(row, problem)
        self.row, self.problem = row, problem

    def __str__(self) -> str:
        advice = 'To leave such rows out, give on_error="skip" (--on-error skip).'
        return f"Row {self.row}: {self.problem.rstrip('.')}. {advice}"


def _requests(prepared: Iterable[_Prepared]) -> Iterator[list[_Prepared]]:
    batch, size = [], 0
    for one in prepared:
        batch.append(one)
        if (size := size + len(one.request)) >= _REQUEST_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _mask(tokens: Tokens, texts: list[str], replies: list[list[Span] | None]) -> np.ndarray | None:
    """True on each token that holds a character of a reply."""
    if None in replies:
        warnings.warn(
            "The assistant's text cannot be found in this template's output, so there is no "
            "assistant_mask. Mark it with {% generation %} and {% endgeneration %}.",
            stacklevel=4,
        )
        return None
    # With all texts end to end, one search serves all rows. The gap keeps them apart.
    bases = row_splits_of([len(text) + 1 for text in texts])
    spans = [
        (base + start, base + end)
        for base, own in zip(bases.tolist(), replies, strict=False)
        for start, end in own or ()
    ]
    starts, ends = np.array(spans, np.int64).reshape(-1, 2).T
    shift = bases[:-1].repeat(np.diff(tokens.row_splits))
    firsts = (tokens.ends + shift).searchsorted(starts, "right")
    stops = (tokens.starts + shift).searchsorted(ends, "left")
    mask = np.zeros(len(tokens.ids), bool)
    for first, stop in zip(firsts.tolist(), stops.tolist(), strict=True):
        mask[first:stop] = True
    return mask

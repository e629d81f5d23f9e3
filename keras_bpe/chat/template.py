"""One Jinja template: its sandbox, and what probing has shown of it."""

import datetime
import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from keras_bpe.chat.adapting import Capabilities
from keras_bpe.chat.aliases import AliasedSpec
from keras_bpe.chat.masks import ReplyFinder
from keras_bpe.chat.probing import Prober
from keras_bpe.chat.sandbox import Rendered, Sandbox
from keras_bpe.documents.text import as_json
from keras_bpe.spec.markers import literals

_MOST_REMEMBERED = 64
_SEPARATOR = re.compile(r"[/<\[][^\r\n]{3,40}")


class UnusableTemplate(ValueError):
    """No conversation is to blame, so none can be skipped."""


class Habits(NamedTuple):
    capabilities: Capabilities
    find_replies: ReplyFinder


class Template:
    """Its control tokens come out as aliases.

    Attributes:
        separators: Finds the strings by which it may switch on a content or cut it, as `/think`.
    """

    def __init__(self, source: str, aliased: AliasedSpec) -> None:
        self.source, self.aliased = source, aliased
        self.sandbox = Sandbox(source, aliased.aliases)
        self._habits: dict[str, Habits] = {}
        own = filter(_SEPARATOR.fullmatch, {text.strip() for text in literals(source)})
        longest_first = sorted(own, key=len, reverse=True)
        patterns = aliased.alias_pattern.pattern, *map(re.escape, longest_first)
        self.separators = re.compile("|".join(patterns))

    def variables(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """With the named tokens. Only a name such as `eos_token` holds a control token."""
        tokens = {
            name: self.aliased.put_in(value)
            for name, value in given.items()
            if name.endswith("_token") and type(value) is str
        }
        return {**self.aliased.named_tokens, **given, **tokens}

    def habits(self, variables: Mapping[str, Any]) -> Habits:
        """They depend on the variables, as where `enable_thinking` changes the prompt."""
        key = as_json(variables)
        if (habits := self._habits.get(key)) is None:
            if len(self._habits) >= _MOST_REMEMBERED:
                self._habits.clear()
            habits = self._habits[key] = self._probe(variables, key)
        return habits

    def _probe(self, variables: Mapping[str, Any], as_text: str) -> Habits:
        def render(own: dict[str, Any]) -> Rendered:
            inputs = [json.dumps(own).encode()]
            return self.sandbox.render(inputs, variables, datetime.datetime.now())[0]

        prober, markers = Prober(render, self.aliased, as_text), self.aliased.alias_pattern
        try:
            capabilities = prober.capabilities()
            framing = prober.framing(capabilities, self.aliased.end_tokens)
            words = prober.frame(capabilities, ReplyFinder(framing, markers))
        except ValueError as error:
            raise UnusableTemplate(f"This chat template cannot be used: {error}.") from None
        return Habits(capabilities, ReplyFinder(framing._replace(words=words), markers))

"""One Jinja template: its sandbox, and what probing has shown of it."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from keras_bpe.chat.adapting import Capabilities
from keras_bpe.chat.aliases import AliasedSpec
from keras_bpe.chat.masks import ReplyFinder
from keras_bpe.chat.options import SOME_DAY
from keras_bpe.chat.probing import Prober
from keras_bpe.chat.sandbox import Rendered, Sandbox
from keras_bpe.documents.text import as_json
from keras_bpe.spec.markers import literals

T = TypeVar("T")
_MOST_REMEMBERED = 128
_SEPARATOR = re.compile(r"[/<\[][^\r\n]{3,40}")


class UnusableTemplate(ValueError):
    """No conversation is to blame, so none can be skipped."""


class Profile(NamedTuple):
    """What probing has shown of a template."""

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
        self._learned: dict[Any, Any] = {}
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

    def learned(self, learn: Callable[..., T], variables: Mapping[str, Any], *more: Any) -> T:
        """Remembers `learn(variables, *more)`. `enable_thinking` changes the prompt, say."""
        key = learn, as_json(variables) if variables else ""
        if (known := self._learned.get(key)) is None:
            if len(self._learned) >= _MOST_REMEMBERED:
                self._learned.clear()
            known = self._learned[key] = learn(variables, *more)
        return known

    def profile(self, variables: Mapping[str, Any]) -> Profile:
        return self.learned(_probe, variables, self)


def _probe(given: Mapping[str, Any], template: Template) -> Profile:
    def render(own: dict[str, Any]) -> Rendered:
        return template.sandbox.render([json.dumps(own).encode()], variables, SOME_DAY)[0]

    variables, aliased = template.variables(given), template.aliased
    prober = Prober(render, aliased, as_json(variables))
    try:
        capabilities = prober.capabilities()
        framing = prober.framing(capabilities, aliased.end_tokens)
        words = prober.frame(capabilities, ReplyFinder(framing, aliased.alias_pattern))
    except ValueError as error:
        raise UnusableTemplate(f"This chat template cannot be used: {error}.") from None
    return Profile(capabilities, ReplyFinder(framing._replace(words=words), aliased.alias_pattern))

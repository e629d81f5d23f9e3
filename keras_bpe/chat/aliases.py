"""Secret spellings of the control tokens, by which the template's own are told from a caller's."""

import re
import secrets
import string
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from keras_bpe.spec.description import Spec


class AliasedSpec:
    """An alias is 24 random digits and a number in brackets, which filters leave as they are.

    Attributes:
        aliases: Of each control token.
        spec: It has a further special token for each alias, with the flags of the original.
        alias_pattern, token_pattern: They find any alias, and any control token that is spelled.
        markers: The control tokens that the templates write.
        named_tokens: The variables by which a template knows tokens, such as `eos_token`.
        end_token, end_tokens: The alias of the end token, or `""`, and those of all ends.
    """

    def __init__(self, spec: Spec) -> None:
        ends = [
            spec.tokens[id] for id in (spec.end_id, *spec.preferences.end_ids) if id is not None
        ]
        plain = spec.with_specials([*spec.marker_ids, *spec.literal_tokens.intersection(ends)])
        controls = [token for token in plain.added_tokens if token.special]
        secret = f"{secrets.randbelow(10**24):024}"
        left, right = _brackets(plain)
        self.aliases = {
            token.content: f"{left}{secret}{at}{right}" for at, token in enumerate(controls)
        }
        self.spec = plain.with_added_tokens(
            replace(token, content=self.aliases[token.content], id=None) for token in controls
        )
        self.alias_pattern = re.compile(rf"\{left}{secret}[0-9]+\{right}")
        self.token_pattern, self.markers = _any_of(self.aliases), frozenset(spec.marker_ids)
        self.end_tokens = frozenset(filter(None, map(self.aliases.get, ends)))
        self.end_token = self.aliases.get(ends[0], "") if ends else ""
        self.named_tokens = {
            role: self.aliases.get(spec.tokens[id], spec.tokens[id])
            for role, id in spec.role_ids.items()
            if role not in spec.preferences.guessed_roles
        }
        self._pieces = [secret[at : at + 6] for at in range(0, len(secret), 6)]
        self._pad = "" if spec.pad_id is None else spec.tokens[spec.pad_id]
        self._tokens = {alias: token for token, alias in self.aliases.items()}
        self._real_ids = np.arange(len(self.spec.tokens), dtype=np.int32)
        self._real_ids[len(plain.tokens) :] = [plain.ids[token.content] for token in controls]

    def put_in(self, trusted_text: str) -> str:
        return self.token_pattern.sub(lambda token: self.aliases[token[0]], trusted_text)

    def spelled_out(self, text: str) -> str:
        return self.alias_pattern.sub(lambda alias: self._tokens.get(alias[0], ""), text)

    def stops(self, of_template: Iterable[str]) -> dict[int, str]:
        """The ids at which a model may stop, with their aliases. Llama 3 ends a call at eom."""
        aliases = {*of_template, *filter(None, map(self.aliases.get, ("<|eom_id|>", self._pad)))}
        return {self.spec.ids[self._tokens[alias]]: alias for alias in aliases}

    def has_partial_alias(self, text: str) -> bool:
        """Only for a text that has no long number itself."""
        return any(map(self.alias_pattern.sub("", text).__contains__, self._pieces))

    def real_ids(self, ids: np.ndarray) -> np.ndarray:
        return self._real_ids.take(ids)


def _brackets(spec: Spec) -> tuple[str, str]:
    """A pair that completes no added token. MiniMax's `[e~[` would take the `[` after `[e~`."""
    taken = {token.content[1:].rstrip(string.digits)[-1:] for token in spec.added_tokens}
    for left, right in "[]", "()", "{}":
        if left not in taken:
            return left, right
    raise ValueError("Chat cannot be kept safe with added tokens that end in each of [, ( and {.")


def _any_of(tokens: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, sorted(tokens, key=len, reverse=True))) or "(?!)")

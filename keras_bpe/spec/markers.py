"""Markers: the added tokens that a chat template writes, whether or not they are special.

They and the special tokens are the control tokens, which other people's text must never give.
"""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

ROLE = re.compile("(?i)system|developer|user|assistant|tool|observation")

_IN_SENTENCES = frozenset("▁_.,;!?'’\"“”()-–—/&，。、；！？")  # noqa: RUF001


def spelled_in(source: str, tokens: Iterable[str]) -> set[str]:
    """The tokens that a template spells. It is not rendered, so all its branches count."""
    written = "\0".join(literals(source))
    without_roles = written.replace("\0role\0", "\0")
    formats = [re.split("{}|%s", text) for text in literals(source)]  # As in '<think{}>'.format(x).
    frames = [parts for parts in formats if len(parts) == 2 and all(map(str.strip, parts))]

    def is_written(token: str) -> bool:
        # A bare word is more likely a key, as in message['content'].
        if is_blank(token) or token.replace("_", "").isalnum():
            return False
        if any(token.startswith(head) and token.endswith(tail) for head, tail in frames):
            return True
        name = token.removeprefix("</").removesuffix(">")  # As in '</' + tag + '>'.
        if "</\0" in written and f"\0{name}\0" in written and f"<{name}>" in written:
            return True
        halves = ROLE.split(token, maxsplit=1)  # As in '<|' + role + '|>'.
        return token in written or (len(halves) == 2 and "\0".join(halves) in without_roles)

    return set(filter(is_written, tokens))


@lru_cache(maxsize=16)
def literals(source: str) -> tuple[str, ...]:
    """The text and the string constants of a Jinja template, or all of it if it is malformed."""
    import jinja2  # It is slow to import, and most tokenizers have no template.

    with suppress(jinja2.TemplateSyntaxError, UnicodeError):
        return tuple(
            text if kind == "data" else _unquoted(text)
            for _, kind, text in jinja2.Environment().lex(source)
            if kind in ("data", "string")
        )
    return (source,)


def is_blank(content: str) -> bool:
    """Some vocabularies have runs of whitespace as added tokens. Those are text like any other."""
    return not content.replace("▁", " ").strip()


def is_prose(content: str) -> bool:
    """Whether it reads as part of a sentence, as a template's system prompt does, and no markup."""
    return all(
        character.isspace()
        or character in _IN_SENTENCES
        or unicodedata.category(character)[0] in "LMN"
        for character in content
    )


def _unquoted(constant: str) -> str:
    return constant[1:-1].encode("ascii", "backslashreplace").decode("unicode_escape")

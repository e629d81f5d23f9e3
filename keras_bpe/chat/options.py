"""The options of `Tokenizer.encode_chat`, checked."""

import datetime
import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from keras_bpe.documents.chat_records import RESERVED_VARIABLES, checked_tools
from keras_bpe.documents.conversations import usual_role
from keras_bpe.documents.text import as_json
from keras_bpe.spec import checks

SOME_DAY = datetime.datetime(2031, 3, 1)


class ChatOptions(NamedTuple):
    tools: list[Any] | None
    add_generation_prompt: bool
    continue_final_message: bool
    trusted_roles: frozenset[str] | None
    variables: Mapping[str, Any]
    date: datetime.datetime
    skips_errors: bool

    @classmethod
    def of(
        cls,
        *,
        tools: Any = None,
        add_generation_prompt: bool = False,
        continue_final_message: bool = False,
        trusted_roles: Iterable[str] | None = None,
        template_variables: Mapping[str, Any] | None = None,
        date: datetime.date | str | None = None,
        on_error: str = "raise",
    ) -> "ChatOptions":
        if add_generation_prompt and continue_final_message:
            raise ValueError(
                "add_generation_prompt opens a new reply, and continue_final_message goes on with "
                "the last. Give only one."
            )
        if trusted_roles is not None:
            roles = checks.token_list("trusted_roles", trusted_roles)
            trusted_roles = frozenset(map(usual_role, roles))
        variables = checked_variables(template_variables)
        tools = checked_tools(variables.pop("tools", None) if tools is None else tools)
        return cls(
            tools and json.loads(as_json(tools)),
            checks.flag("add_generation_prompt", add_generation_prompt),
            checks.flag("continue_final_message", continue_final_message),
            trusted_roles,
            variables,
            checked_date(date),
            checks.one_of("on_error", on_error, ("raise", "skip")) == "skip",
        )

    @classmethod
    def for_samples(cls, tools: Any, variables: Mapping[str, Any], prompted: bool) -> "ChatOptions":
        """Samples do not depend on the day, and a template may refuse any."""
        return cls(tools or None, prompted, False, frozenset(), variables, SOME_DAY, True)


def checked_variables(variables: Mapping[str, Any] | None) -> dict[str, Any]:
    try:
        plain = json.loads(json.dumps(dict(variables))) if variables else {}
    except (TypeError, ValueError) as error:
        raise TypeError(f"template_variables is a dict of JSON values. {error}") from None
    if taken := sorted(plain.keys() & RESERVED_VARIABLES):
        raise ValueError(f"template_variables cannot set {taken[0]}: pass it in the call.")
    return plain


def checked_date(date: datetime.date | str | None) -> datetime.datetime:
    """`None` is now."""
    try:
        return (
            datetime.datetime.now() if date is None else datetime.datetime.fromisoformat(str(date))
        )
    except ValueError:
        raise ValueError(
            f'date is a date, or text such as "2025-01-31". Received: {date!r:.60}'
        ) from None

"""The options that `pack`, `write_shards` and the command share, and the job that they describe."""

import datetime
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict

from keras_bpe.chat.options import ChatOptions
from keras_bpe.core.chat_packing import ChatPacker, TooLong
from keras_bpe.core.options import AllowedSpecial
from keras_bpe.core.packing import Packer, Packing
from keras_bpe.core.tokenizer import Tokenizer
from keras_bpe.documents.options import Reading, ReadingOptions
from keras_bpe.spec import checks


class DocumentOptions(TypedDict, total=False):
    add_start_token: bool | None
    add_end_token: bool
    start_token_id: int | None
    end_token_id: int | None
    drop_remainder: bool
    allowed_special: AllowedSpecial


class ConversationOptions(TypedDict, total=False):
    too_long: TooLong
    tools: Sequence[Mapping[str, Any]] | None
    trusted_roles: Iterable[str] | None
    template_variables: Mapping[str, Any] | None
    date: datetime.date | str | None


class PackOptions(ReadingOptions, DocumentOptions, ConversationOptions, total=False):
    """`keras_bpe.pack` says what each does."""

    chat: bool


# What an option is if it asks for nothing. For the others, that is `None`.
_DEFAULTS = {
    "add_end_token": True,
    "drop_remainder": False,
    "allowed_special": "none",
    "too_long": "raise",
}


def job_for(
    tokenizer: Tokenizer, sequence_length: int, options: Mapping[str, Any]
) -> tuple[Reading, Packer | ChatPacker]:
    checks.known_options(options, PackOptions.__annotations__)
    chat = checks.flag("chat", options.get("chat", False))
    codec = None if chat else options.get("document_codec") or tokenizer.document_codec
    reading = Reading.of({**options, "document_codec": codec}, chat)
    of_documents, of_conversations = (
        {name: options[name] for name in kind.__annotations__ if _is_asked(name, options)}
        for kind in (DocumentOptions, ConversationOptions)
    )
    if not chat:
        if of_conversations:
            name = next(iter(of_conversations))
            raise ValueError(f"{name} is for conversations. Give chat=True or --chat too.")
        return reading, Packer(tokenizer, Packing.of(tokenizer, sequence_length, **of_documents))
    if asked := [name for name in of_documents if (name, options[name]) != ("add_start_token", 0)]:
        raise ValueError(f"{asked[0]} is for documents. Leave it out for conversations.")
    too_long = of_conversations.pop("too_long", "raise")
    of_conversations.setdefault("date", datetime.date.today())  # Not the time, so that it resumes.
    chat_options = ChatOptions.of(**of_conversations, on_error=reading.on_error)
    packing = Packing.of(tokenizer, sequence_length, add_start_token=False, add_end_token=False)
    return reading, ChatPacker(tokenizer, packing, chat_options, too_long)


def _is_asked(name: str, options: Mapping[str, Any]) -> bool:
    return name in options and options[name] is not None and options[name] != _DEFAULTS.get(name)

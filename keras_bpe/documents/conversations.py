"""Takes conversations from lists and tables. `chat_records.py` finds what each one holds."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from keras_bpe.documents.text import as_json, is_table
from keras_bpe.spec.checks import as_python

MESSAGE_KEYS = ("messages", "conversations", "conversation")
PROMPT_KEYS = ("prompt", "instruction")
COMPLETION_KEYS = ("completion", "output", "response")
INPUT_KEYS = ("input", "context")  # What an instruction is about, in Alpaca and in Dolly.
SYSTEM_KEYS = ("system", "system_prompt")
LABEL_KEYS = ("label", "kto_tag")
COMPANION_KEYS = ("tools", "functions", "chat_template_kwargs", *SYSTEM_KEYS)
_CONTEXT_KEYS = (*PROMPT_KEYS, *INPUT_KEYS, "history", *COMPANION_KEYS, *LABEL_KEYS)
RECORD_KEYS = (*MESSAGE_KEYS, *COMPLETION_KEYS, *_CONTEXT_KEYS)
ROLES = {
    **{role: role for role in ("system", "developer", "user", "assistant", "tool")},
    "human": "user",
    **dict.fromkeys(("gpt", "chatgpt", "model", "bot", "ai"), "assistant"),
    "function": "tool",
}

_TEXT_KEYS = ("content", "value", *PROMPT_KEYS, *COMPLETION_KEYS, *INPUT_KEYS, *SYSTEM_KEYS)
_TOOL_ROLES = ("tool", "observation")
_ROWS_AT_ONCE = 1024

FieldPath = tuple[str, ...]  # The keys that lead to a field. Lists on the way do not count.


def usual_role(role: str) -> str:
    """`" Human"` is `"user"`. A role that has no usual name stays as it is."""
    return ROLES.get(role) or ROLES.get(role.strip().lower(), role)


def role_of(message: Mapping[str, Any]) -> str:
    """The usual role of a message in OpenAI's shape or in ShareGPT's."""
    return usual_role(str(message.get("role") or message.get("from")))


def conversation_records(source: Any) -> Iterator[Any]:
    """The conversations of a table or any iterable. One conversation alone gives one."""
    if is_table(source) and hasattr(source, "iloc"):
        return _pandas_records(source.to_dict("records"))
    if is_table(source) and hasattr(source, "to_dicts"):  # Polars.
        return (_record(record, ()) for record in source.to_dicts())
    if is_table(source):
        return arrow_records(source)
    if isinstance(source, str | bytes) or not isinstance(source, Iterable):
        raise TypeError(
            'Expected conversations, each a list of messages or a dict with "messages". '
            f"Received: {source!r:.80}"
        )
    if isinstance(source, Mapping):
        return _mapping_records(source)
    if hasattr(source, "column_names"):
        return _dataset_records(source)
    if hasattr(source, "to_pylist") and hasattr(source, "type"):  # A column of Arrow's.
        json_fields = set(_json_fields(source.type, ()))
        return (_restored(value, json_fields) for value in source.to_pylist())
    first = source[0] if isinstance(source, list | tuple) and source else None
    is_message = isinstance(first, Mapping) and ("role" in first or "from" in first)
    return iter([source] if is_message else as_python(source))


def as_document(record: Any, key: str | None) -> bytes:
    """One record of a corpus, as the JSON that `encode_chat` takes.

    `key` is that of its messages, or of the reply to its prompt. What is wrong with the record is
    left for `encode_chat` to find, which can also skip it.
    """
    if isinstance(record, str | bytes):
        return record.encode(errors="surrogatepass") if isinstance(record, str) else record
    if isinstance(record, Mapping) and key is not None:
        value = as_python(record[key])
        asks = any(name in record and name != key for name in (*PROMPT_KEYS, *MESSAGE_KEYS))
        is_reply = asks and _is_reply(value)
        keys = (*_CONTEXT_KEYS, *MESSAGE_KEYS) if is_reply else _CONTEXT_KEYS
        record = {name: record[name] for name in keys if name in record and name != key}
        record["completion" if is_reply else "messages"] = (
            [value] if is_reply and isinstance(value, Mapping) else value
        )
    elif isinstance(record, Mapping):  # If it is none, its error lists all keys.
        keys = RECORD_KEYS if has_conversations(record) else tuple(record)
        record = {
            str(name): record[name] if name in RECORD_KEYS else None
            for name in keys
            if name in record
        }
    return as_json(record).encode(errors="surrogatepass")


def _is_reply(value: Any) -> bool:
    """Whether this is only what an assistant answers: a text, a message, or a list of such."""
    if isinstance(value, str):
        return not is_json_list(value)
    first = value[0] if isinstance(value, list) and value else value
    return isinstance(first, Mapping) and role_of(first) == "assistant"


def is_json_list(text: str) -> bool:
    """Whether it starts as a list of messages does in a cell of a CSV file."""
    return "".join(text[:64].split()).startswith('[{"')


def has_conversations(columns: Collection[str]) -> bool:
    """Whether a table with these columns holds them under one of the usual names."""
    names = set(columns)
    is_pair = not (names.isdisjoint(PROMPT_KEYS) or names.isdisjoint(COMPLETION_KEYS))
    return is_pair or not names.isdisjoint((*MESSAGE_KEYS, "completion"))


def arrow_records(table: Any) -> Iterator[dict[str, Any]]:
    """Those of an Arrow table or record batch."""
    json_fields = {path for one in table.schema for path in _json_fields(one.type, (one.name,))}
    return (_record(record, json_fields) for record in table.to_pylist())


def without_nulls(value: Any) -> Any:
    """Undoes what Arrow does to objects: each has the keys of all, and a map is pairs."""
    if isinstance(value, str | None):
        return value
    if isinstance(value := as_python(value), dict):
        return {key: without_nulls(member) for key, member in value.items() if member is not None}
    if isinstance(value, list):
        if value and all(type(item) is tuple and len(item) == 2 for item in value):
            return {key: without_nulls(member) for key, member in value}
        return list(map(without_nulls, value))
    return value


def _mapping_records(source: Any) -> Iterator[Any]:
    """One record, or else a batch: a list for each column, as `map(batched=True)` passes it."""
    if type(source).__name__ == "LazyBatch" and source.keys_to_format == set(source):
        return arrow_records(source.pa_table)  # Nothing has changed it, and this has the types.
    if source and all(hasattr(split, "column_names") for split in source.values()):
        raise TypeError(
            f"This dataset has the splits {list(source)}. Pass one of them, as in "
            f"dataset[{next(iter(source))!r}]."
        )
    columns = {key: as_python(value) for key, value in source.items()}
    main = [columns[key] for key in (*MESSAGE_KEYS, *PROMPT_KEYS) if key in columns]
    is_table_like = all(isinstance(column, list) for column in columns.values())
    if not (is_table_like and main and main[0] and not any(map(_is_object, main[0]))):
        return iter([source])
    if len(lengths := set(map(len, columns.values()))) > 1:
        raise ValueError(f"The columns of a batch must be equally long. Got {sorted(lengths)}.")
    return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


def _is_object(value: Any) -> bool:
    """As a message is, unlike a conversation or a prompt."""
    if isinstance(value, str):
        return value.lstrip().startswith("{") and ('"role"' in value or '"from"' in value)
    return isinstance(value, Mapping) or hasattr(value, "model_dump")


def _dataset_records(dataset: Any) -> Iterator[Any]:
    """Those of Hugging Face's datasets. Their own decoding would make a number of the reply "4"."""
    if "Json(" not in repr(getattr(dataset, "features", None)):
        return (_record(record, ()) for record in dataset)
    if getattr(dataset, "format", {}).get("type") == "custom":  # Only its rows are transformed.
        return iter(dataset)
    tables = dataset.with_format("arrow").iter(_ROWS_AT_ONCE)
    return (record for table in tables for record in arrow_records(table))


def _json_fields(kind: Any, path: FieldPath) -> Iterator[FieldPath]:
    """Those of the type `arrow.json`, which `datasets` gives to a field of several shapes."""
    if getattr(kind, "extension_name", None) == "arrow.json":
        yield path
    elif hasattr(kind, "value_type"):
        yield from _json_fields(kind.value_type, path)
    else:
        for field in map(kind.field, range(kind.num_fields)):
            yield from _json_fields(field.type, (*path, field.name))


def _record(record: Mapping[str, Any], json_fields: Collection[FieldPath]) -> dict[str, Any]:
    return {key: _restored(value, json_fields, (key,)) for key, value in record.items()}


def _restored(
    value: Any, json_fields: Collection[FieldPath], path: FieldPath = (), role: Any = None
) -> Any:
    """As `without_nulls`, and decodes the fields of JSON. Nulls within those are the data's own."""
    if not any(field[: len(path)] == path for field in json_fields):
        return without_nulls(value)
    if isinstance(value := as_python(value), list):
        return [_restored(item, json_fields, path, role) for item in value]
    if isinstance(value, dict):
        role = role_of(value)
        return {
            key: _restored(member, json_fields, (*path, key), role)
            for key, member in value.items()
            if member is not None
        }
    return _decoded(value, path, role) if isinstance(value, str) else value


def _decoded(text: str, path: FieldPath, role: Any) -> Any:
    """`datasets` stores a text that is valid JSON, such as the reply `4`, without quotes."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return text
    is_text_field = 0 < len(path) <= 2 and path[-1] in _TEXT_KEYS
    if isinstance(value, str) or not is_text_field:
        return value
    are_parts = isinstance(value, list) and all(
        isinstance(item, dict) and item.keys() & {"type", "role", "from"} for item in value
    )
    was_encoded = (are_parts and value) or (role in _TOOL_ROLES and _is_compact(text))
    return value if was_encoded else text


def _is_compact(text: str) -> bool:
    """Whether this is a string, list or object as `datasets` encodes it."""
    compact = json.dumps(json.loads(text), separators=(",", ":"))
    return text[0] in '"[{' and text == compact.replace("/", "\\/")


def _pandas_records(records: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """A list that came from Arrow is an array. One that came from JSON has only its own nulls."""

    def is_from_arrow(record: dict[str, Any]) -> bool:
        return any(hasattr(value, "dtype") and value.ndim for value in record.values())

    texts: dict[FieldPath, list[str]] = defaultdict(list)
    for record in filter(is_from_arrow, records):
        _gather_texts(
            {key: value for key, value in record.items() if type(value) is not str}, texts
        )
    json_fields = {path for path, own in texts.items() if _were_json(own)}
    for record in records:
        yield _record(_with_integers(record), json_fields) if is_from_arrow(record) else record


def _gather_texts(value: Any, texts: dict[FieldPath, list[str]], path: FieldPath = ()) -> None:
    if isinstance(value, str):
        texts[path].append(value)
    elif isinstance(value := as_python(value), dict):
        for key, member in value.items():
            _gather_texts(member, texts, (*path, key))
    elif isinstance(value, list):
        for item in value:
            _gather_texts(item, texts, path)


def _were_json(texts: list[str]) -> bool:
    """pandas forgets the type `arrow.json`. But all texts of such a field are JSON."""
    try:
        return sum(map(_is_compact, texts)) > 0
    except (ValueError, RecursionError):
        return False


def _with_integers(value: Any) -> Any:
    """pandas makes floats of the integers in a field that any object lacks."""
    if isinstance(value := as_python(value), dict):
        return {key: _with_integers(member) for key, member in value.items()}
    if isinstance(value, list):
        return list(map(_with_integers, value))
    if not (isinstance(value, float) and value.is_integer()):
        return value
    if abs(value) >= 2**53:
        raise ValueError(
            f"pandas has made {value} of a number in these conversations, and may have lost its "
            "last digits. Pass the Parquet file or the Arrow table itself."
        )
    return int(value)

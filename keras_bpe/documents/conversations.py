"""Takes conversations from lists and tables. What each one holds is read in `chat/messages.py`."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from keras_bpe.documents.text import as_json, is_table
from keras_bpe.spec.checks import as_python

MESSAGE_KEYS = ("messages", "conversations", "conversation")
COMPANION_KEYS = ("tools", "functions", "system", "chat_template_kwargs")
RECORD_KEYS = (*MESSAGE_KEYS, "prompt", "completion", *COMPANION_KEYS)


def conversation_records(source: Any) -> Iterator[Any]:
    """The conversations of a table or any iterable. One conversation alone gives one."""
    if is_table(source) and hasattr(source, "iloc"):
        return map(_from_pandas, source.to_dict("records"))
    if is_table(source):
        return map(from_arrow, (getattr(source, "to_dicts", None) or source.to_pylist)())
    if isinstance(source, str | bytes) or not isinstance(source, Iterable):
        raise TypeError(
            'Expected conversations, each a list of messages or a dict with "messages". '
            f"Received: {source!r:.80}"
        )
    if hasattr(source, "column_names"):  # Hugging Face's datasets. Their type Json keeps objects.
        features = repr(getattr(source, "features", None))
        return iter(source) if "Json(" in features else map(from_arrow, source)
    if hasattr(source, "to_pylist"):
        return map(without_nulls, source.to_pylist())
    first = source[0] if isinstance(source, list | tuple) and source else None
    is_message = isinstance(first, Mapping) and ("role" in first or "from" in first)
    return iter([source] if is_message or isinstance(source, Mapping) else as_python(source))


def as_document(record: Any, key: str | None) -> bytes:
    """One record of a corpus, as the JSON that `encode_chat` takes. `key` is that of its messages.

    What is wrong with the record is left for `encode_chat` to find, which can also skip it.
    """
    if isinstance(record, str | bytes):
        return record.encode(errors="surrogatepass") if isinstance(record, str) else record
    if isinstance(record, Mapping):
        keys = RECORD_KEYS if key is None else COMPANION_KEYS
        wanted = {name: record[name] for name in keys if name in record}
        record = (wanted if key is None else wanted | {"messages": record[key]}) or record
    return as_json(record).encode(errors="surrogatepass")


def has_conversations(columns: Collection[str]) -> bool:
    """Whether a table with these columns holds them under one of the usual names."""
    return any(key in columns for key in (*MESSAGE_KEYS, "completion"))


def arrow_records(table: Any) -> Iterator[dict[str, Any]]:
    """Those of an Arrow table or record batch."""
    return map(from_arrow, table.to_pylist())


def from_arrow(record: Mapping[str, Any]) -> dict[str, Any]:
    return {key: without_nulls(value) for key, value in record.items()}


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


def _from_pandas(record: dict[str, Any]) -> dict[str, Any]:
    """A list that came from Arrow is an array. One that came from JSON has only its own nulls."""
    is_from_arrow = any(hasattr(value, "dtype") and value.ndim for value in record.values())
    return _with_integers(from_arrow(record)) if is_from_arrow else record


def _with_integers(value: Any) -> Any:
    """pandas makes floats of the integers in a field that any object lacks."""
    if isinstance(value, dict):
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

"""Parquet and Arrow, of which only the text's column is read."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO

from keras_bpe.documents.conversations import RECORD_KEYS, arrow_records
from keras_bpe.documents.limit import CHUNK_BYTES
from keras_bpe.documents.records.columns import Field
from keras_bpe.documents.remote import StoreError
from keras_bpe.documents.skipping import BadRecord, Origin
from keras_bpe.documents.text import first_filled

try:
    import pyarrow as pa
    import pyarrow.parquet as pq
except ModuleNotFoundError as error:
    raise ImportError(
        'Parquet and Arrow files need pyarrow. Run: pip install "keras_bpe[arrow]"'
    ) from error

_MOST_ROWS_AT_ONCE = 1024
_TEXT_TYPES = (
    *(pa.string(), pa.large_string(), pa.string_view()),
    *(pa.binary(), pa.large_binary(), pa.binary_view()),
)


def read_parquet(
    file: BinaryIO, field: Field, origin: Origin, row_groups: Sequence[int] | None = None
) -> Iterator[bytes]:
    with _arrow_errors_named("Parquet"):
        # With a buffer it reads page by page. A row group can hold gigabytes.
        parquet = pq.ParquetFile(
            file, buffer_size=CHUNK_BYTES, pre_buffer=False, page_checksum_verification=True
        )
        names = _wanted_columns(parquet.schema_arrow, field)
        first_row = 0
        for index, group in enumerate(_row_groups(parquet)):
            if group.num_rows and (row_groups is None or index in row_groups):
                rows_in_a_chunk = CHUNK_BYTES * group.num_rows // max(1, group.total_byte_size)
                size = min(max(1, rows_in_a_chunk), _MOST_ROWS_AT_ONCE)
                batches = parquet.iter_batches(size, [index], names, use_threads=False)
                yield from _documents(batches, names, field, origin, first_row)
            first_row += group.num_rows


def row_group_sizes(file: BinaryIO) -> list[int]:
    with _arrow_errors_named("Parquet"):
        return [group.total_byte_size for group in _row_groups(pq.ParquetFile(file))]


def read_arrow(file: BinaryIO, field: Field, origin: Origin) -> Iterator[bytes]:
    """Arrow has two forms: the file, also called Feather, and the stream of Hugging Face."""
    with _arrow_errors_named("Arrow"):
        is_stream = file.read(6) != b"ARROW1"

        def reader(**options: Any) -> Any:
            file.seek(0)
            open_as = pa.ipc.open_stream if is_stream else pa.ipc.open_file
            return open_as(file, options=pa.ipc.IpcReadOptions(use_threads=False, **options))

        schema = reader().schema
        names = _wanted_columns(schema, field)
        batches = reader(included_fields=sorted(map(schema.names.index, names)))
        if not is_stream:
            batches = map(batches.get_batch, range(batches.num_record_batches))
        yield from _documents(batches, names, field, origin, 0)


def _row_groups(parquet: Any) -> Iterator[Any]:
    return map(parquet.metadata.row_group, range(parquet.num_row_groups))


def _wanted_columns(schema: Any, field: Field) -> list[str]:
    """Those of the text, in the order of the keys, or all that a conversation may have."""
    names = [schema.names[at] for at in field.columns(schema.names, "The file")]
    if field.is_chat:
        return [name for name in schema.names if name in (*names, *RECORD_KEYS)]
    for name in names:
        kind = schema.field(name).type
        if (kind.value_type if pa.types.is_dictionary(kind) else kind) not in _TEXT_TYPES:
            raise ValueError(f"The column {name!r} must hold strings. It holds {kind!s:.80}.")
    return names


def _documents(
    batches: Iterable[Any], names: list[str], field: Field, origin: Origin, row: int
) -> Iterator[bytes]:
    for batch in batches:
        batch.validate(full=field.is_chat)
        batch = batch.select(names)
        for start in range(0, len(batch), _MOST_ROWS_AT_ONCE):
            part = batch.slice(start, _MOST_ROWS_AT_ONCE)
            if field.is_chat:
                records = arrow_records(part.rename_columns(field.renamed(names)))
                for at, record in enumerate(records, row + start):
                    yield from field.documents(record, f"row {at}", origin)
            else:
                yield from _texts(part, origin, row + start)
        row += len(batch)


def _texts(part: Any, origin: Origin, first_row: int) -> Iterable[bytes]:
    columns = [column.cast(pa.large_binary()) for column in part.columns]
    for column in columns:
        column.validate(full=True)  # A damaged file could point outside its data.
    texts = columns[0].to_pylist()
    if len(columns) > 1:
        rows = zip(texts, *(column.to_pylist() for column in columns[1:]), strict=True)
        texts = [row[0] or row[first_filled(row)] for row in rows]
    if not columns[0].null_count:
        return texts
    for row in (row for row, text in enumerate(texts, first_row) if text is None):
        problem = (
            f"Row {row}, counted from 0, has no {part.schema.names[0]!r}. Drop the missing rows, "
            'or fill them with "".'
        )
        origin.reject(f"row {row}", BadRecord("no text", problem))
    return (text for text in texts if text is not None)


@contextmanager
def _arrow_errors_named(kind: str) -> Iterator[None]:
    try:
        yield
    except StoreError:
        raise
    except (pa.ArrowException, OSError) as error:
        raise ValueError(
            f"This cannot be read as a whole {kind} file. Fetch it again. {str(error).strip()}"
        ) from None

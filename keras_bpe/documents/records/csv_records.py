"""CSV and TSV, whose first line names the columns."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TextIO

from keras_bpe.documents import limit
from keras_bpe.documents.records.columns import Field
from keras_bpe.documents.skipping import BadRecord, Origin

MAX_CELL_CHARACTERS = 2**27  # Python's parser holds four bytes for each.
_DELIMITERS = ",;\t|"
_DECLARATION = re.compile(r'"?sep=(.)"?[,;\t|]*\s*', re.IGNORECASE)  # Excel's.


def read(file: TextIO, field: Field, is_tsv: bool, origin: Origin) -> Iterator[bytes]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    lines, skipped, declared = limit.lines(file), 0, None
    for first in lines:
        if "\0" in first:
            raise UnicodeError("it has a NUL, as UTF-16 does")
        if declaration := _DECLARATION.fullmatch(first := first.removeprefix("\ufeff")):
            declared = declaration[1]
        elif first.strip("\r\n " + _DELIMITERS):
            break
        skipped += 1
    else:
        return
    field = field._replace(keys=tuple(key.strip() for key in field.keys))
    delimiter = declared or _delimiter(first, field, "\t" if is_tsv else ",")
    own_lines: list[str] = []  # Those of the row that was read last.
    source = _noted(chain([first], lines), own_lines)
    rows = csv.reader(source, delimiter=delimiter, strict=True, skipinitialspace=True)
    is_spaced = f"{delimiter} " in re.sub(r'"[^"]*"', "name", first)

    def unreadable(error: csv.Error) -> str:
        return (
            f"Line {skipped + rows.line_num} cannot be read: {error}. A cell that holds "
            f'{delimiter!r}, a line break or " must stand in quotes, with each " in it doubled.'
        )

    try:
        header = [name.strip() for name in next(rows)]
    except csv.Error as error:
        raise ValueError(unreadable(error)) from None
    columns, names = _columns(header, field), field.renamed(header)

    def document(row: list[str]) -> Iterator[bytes]:
        if is_tsv:
            _check_is_one_row(own_lines, delimiter, len(header))
        column = next((at for at in columns if row[at : at + 1] != [""]), columns[0])
        if not is_spaced and len(row) > column:
            row[column] = _with_its_spaces(row, column, own_lines, delimiter)
        if _is_blank(row, len(header)):
            return
        _check_width(row, column, len(header))
        if not field.is_chat:
            yield row[column].encode()
            return
        "".join(row).encode()  # Fails on a stray byte.
        yield from field.documents(dict(zip(names, row, strict=False)), place(), origin)

    def place() -> str:
        return f"line {skipped + rows.line_num}"

    while True:
        own_lines.clear()
        try:
            if (row := next(rows, None)) is None:
                return
            yield from document(row)
        except UnicodeEncodeError:
            problem = "Save the file as UTF-8, or give its encoding (--input-encoding)."
            fault = f"{place().capitalize()} is not UTF-8 text. {problem}"
            origin.reject(place(), BadRecord("not UTF-8 text", fault))
        except csv.Error as error:
            if len(own_lines) > 1:  # A stray quote may have taken in good rows.
                raise ValueError(unreadable(error)) from None
            origin.reject(place(), BadRecord("not a row of the table", unreadable(error)))


def _noted(lines: Iterable[str], notes: list[str]) -> Iterator[str]:
    for line in lines:
        notes.append(line)
        yield line


def _columns(header: list[str], field: Field) -> list[int]:
    try:
        return field.columns(header, "The first line")
    except ValueError as error:
        raise ValueError(
            f"{error} If it is a title, remove it. To take the file as one document, give "
            'input_format="text".'
        ) from None


def _with_its_spaces(row: list[str], column: int, lines: list[str], delimiter: str) -> str:
    """The space in `1, "a"` is no part of the cell, but that in `1, a` is."""
    cell = row[column]
    if f" {cell[:16]}" not in lines[0] and len(lines) == 1:
        return cell
    unskipped = next(csv.reader(lines, delimiter=delimiter))
    is_same = len(unskipped) == len(row) and unskipped[column].lstrip(" ") == cell
    return unskipped[column] if is_same else cell


def _check_is_one_row(lines: list[str], delimiter: str, columns: int) -> None:
    """Many programs write TSV without quoting. A text that starts with `"` then opens a cell."""
    if len(lines) > 1 and all(
        line.count(delimiter) == columns - 1 for line in lines if line.strip()
    ):
        raise csv.Error(
            f"it ends a quoted cell of {len(lines)} lines, each of which could be a row. If they "
            "are one cell, give --input-format csv"
        )


def _check_width(row: list[str], column: int, columns: int) -> None:
    """Empty cells at the end do no harm, unless they were the last column's own commas."""
    has_more = len(row) > columns and (any(row[columns:]) or column + 1 == columns)
    if len(row) < columns or has_more:
        raise csv.Error(f"it has {len(row)} cells for {columns} columns")


def _is_blank(row: list[str], columns: int) -> bool:
    """A blank line, or a spreadsheet's empty row. In a file of one column, `""` is a document."""
    if len(row) == 1:
        return columns > 1 and not row[0].strip()
    return not any(row)


def _delimiter(first_line: str, field: Field, usual: str) -> str:
    """The one that sets the text's column apart, or else the one that the line holds most."""

    keys = [key.lower() for key in field.keys or ["messages"]]

    def fit(delimiter: str) -> tuple[bool, int]:
        names = next(csv.reader([first_line], delimiter=delimiter, skipinitialspace=True))
        return any(name.strip().lower() in keys for name in names), len(names)

    return max(usual + _DELIMITERS, key=fit)

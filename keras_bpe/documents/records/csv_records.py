"""CSV and TSV, whose first line names the columns."""

import csv
from collections.abc import Iterator
from itertools import chain
from typing import TextIO

from keras_bpe.documents import limit
from keras_bpe.documents.records.columns import Field

MAX_CELL_CHARACTERS = 2**27  # Python's parser holds four bytes for each.
_DELIMITERS = ",;\t|"


def read(file: TextIO, field: Field, usual_delimiter: str) -> Iterator[bytes]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    lines = limit.lines(file)
    blank_lines = 0
    for first in lines:
        if first.strip("\ufeff\r\n " + _DELIMITERS):
            break
        blank_lines += 1
    else:
        return
    first = first.removeprefix("\ufeff")
    delimiter = _delimiter(first, field.key, usual_delimiter)
    rows = csv.reader(chain([first], lines), delimiter=delimiter, strict=True)
    try:
        header = [name.strip() for name in next(rows)]
        try:
            column = field._replace(key=field.key.strip()).column(header, "The first line")
        except ValueError as error:
            raise ValueError(f"{error} If it is a title, remove it.") from None
        for row in rows:
            if _is_blank(row, len(header)):
                continue
            # Empty cells at the end do no harm, unless they were the last column's own commas.
            has_more = len(row) > len(header) and (
                any(row[len(header) :]) or column + 1 == len(header)
            )
            if len(row) < len(header) or has_more:
                raise csv.Error(f"it has {len(row)} cells for {len(header)} columns")
            yield (
                field.conversation(dict(zip(header, row, strict=False)))
                if field.is_chat
                else row[column].encode()
            )
    except csv.Error as error:
        raise ValueError(
            f"Line {blank_lines + rows.line_num} cannot be read: {error}. A cell that holds "
            f'{delimiter!r}, a line break or " must stand in quotes, with each " in it doubled.'
        ) from None


def _is_blank(row: list[str], columns: int) -> bool:
    """A blank line, or a spreadsheet's empty row. In a file of one column, `""` is a document."""
    if len(row) == 1:
        return columns > 1 and not row[0].strip()
    return not any(row)


def _delimiter(first_line: str, text_key: str, usual: str) -> str:
    """The one that sets the text's column apart, or else the one that the line holds most."""

    def fit(delimiter: str) -> tuple[bool, int]:
        names = [name.strip() for name in next(csv.reader([first_line], delimiter=delimiter))]
        return text_key.strip() in names, len(names)

    return max(usual + _DELIMITERS, key=fit)

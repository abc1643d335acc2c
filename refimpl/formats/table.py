"""Columns of numbers from a CSV file, however a spreadsheet has saved it."""

import csv
import math
import re
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import TextIO

import numpy as np

from ...autograd import Array
from ..errors import UserError
from ..files import reading

DELIMITERS = ",;\t|"
HEADER_LINES = 50  # how far down the header may be

Rows = Iterator[tuple[int, list[str]]]  # each line's number and cells


def plain(name: str) -> str:
    """A name without its letter case, spacing and punctuation."""
    return re.sub(r"[\s_#.:-]", "", name).casefold()


def number_in(text: str) -> float:
    """Infinite if it is none, so that one test refuses both."""
    try:
        return float(text)
    except ValueError:
        return math.inf


def read_columns(path: Path, names: Sequence[str], *, gaps: bool = False) -> Array:
    """float64 (rows, columns): the columns headed `names`, in that order.

    Headings match whatever their letter case, spacing and punctuation. Lines above the header
    and empty rows are skipped. With `gaps`, an empty cell is NaN; without, it is an error.
    """
    with open_table(path) as file:
        line, delimiter, header = _find_header(file, names)
        columns = {header.index(plain(name)): name for name in names}
        return read_numbers(rows_of(file, delimiter, line), columns, len(header), gaps=gaps)


@contextmanager
def open_table(path: Path) -> Iterator[TextIO]:
    """The file as text. Errors raised while it is open get its name."""
    # Numbers are ASCII, and names in another encoding need only stay distinct.
    with reading(path), path.open(encoding="utf-8-sig", errors="backslashreplace") as file:
        try:
            yield file
        except (UserError, csv.Error) as error:
            raise UserError(f"{path}: {error}") from error


def rows_of(lines: Iterator[str], delimiter: str, lines_read: int) -> Rows:
    """The rows that are not empty."""
    rows = enumerate(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), lines_read + 1)
    return ((line, row) for line, row in rows if any(map(str.strip, row)))


def _find_header(lines: Iterator[str], names: Sequence[str]) -> tuple[int, str, list[str]]:
    """The header's line number, its delimiter and its headings."""
    missing = list(names)
    for number, line in enumerate(islice(lines, HEADER_LINES), 1):
        for delimiter in DELIMITERS:
            header = [plain(cell) for cell in next(csv.reader([line], delimiter=delimiter))]
            missing = min(missing, [name for name in names if plain(name) not in header], key=len)
            if not missing:
                if twice := [name for name in names if header.count(plain(name)) > 1]:
                    raise UserError(f"two columns are headed {twice[0]!r}")
                return number, delimiter, header
    hint = ". It must be a CSV file in UTF-8, with a header" if len(missing) == len(names) else ""
    raise UserError(f"there is no column {missing[0]!r}{hint}")


def read_numbers(
    rows: Rows, columns: dict[int, str], width: int, *, gaps: bool, precision: str = "d"
) -> Array:
    """(rows, columns) as doubles, or with `precision` "f" as floats. `columns` have names."""
    values: array[float] = array(precision)
    needed, point_line, comma_line = max(columns) + 1, 0, 0
    pick = itemgetter(*columns) if len(columns) > 1 else lambda row: [row[needed - 1]]
    gap = "nan" if gaps else ""
    for line, row in rows:
        if len(row) < needed or "".join(row[width:]).strip():
            raise UserError(f"line {line} has {len(row)} cells, but the header has {width}")
        cells = pick(row)
        text = "".join(cells)
        if "." in text:
            point_line = line
        if "," in text:
            comma_line, cells = line, [cell.replace(",", ".") for cell in cells]
        try:
            if "n" in text or "N" in text:  # NaN or inf
                raise ValueError
            values.fromlist([float(cell or gap) for cell in cells])
        except ValueError:  # rare, so only then cell by cell
            values.fromlist([_number(row[at], line, name, gaps) for at, name in columns.items()])
        if point_line and comma_line:  # one of them groups thousands, and 1.234 could be either
            raise UserError(
                f"numbers have a point on line {point_line} and a comma on line {comma_line}: "
                "save them with one decimal mark and no thousands separator"
            )
    if not values:
        raise UserError("there are no rows below the header")
    table = np.frombuffer(values, precision).reshape(-1, len(columns))
    if np.isinf(table).any():
        raise UserError("it holds a number that is too large")
    return table


def _number(cell: str, line: int, name: str, gaps: bool) -> float:
    value = number_in(cell.strip().replace(",", ".") or "nan")
    if math.isinf(value) or (math.isnan(value) and not gaps):
        raise UserError(f"line {line} has {cell!r} under {name!r}, which is not a plain number")
    return value

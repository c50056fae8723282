"""A CSV file as named columns of text."""

import csv
import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tfparity.data.examples import Array
from tfparity.data.limits import GIB, MOST_COLUMNS, MOST_CSV_BYTES
from tfparity.data.options import CsvFormat
from tfparity.data.wording import Note, counted, listed, quoted
from tfparity.errors import InputError

HEAD_ROWS = 50  # the header is looked for in these
PADDING = " \t\r\n\0\u00a0\u200b\u202f\u3000\ufeff"
DASHES = PADDING + "-\u2013\u2014"  # a rule under the header, or a row of units that has none


class NoHeaderError(InputError):
    """No row near the top holds any of the expected names."""


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True, eq=False)
class Column:
    """Each text is held once, so that the work on it is done once."""

    name: str
    values: list[str]
    codes: Array  # for each row, a place in `values`


@dataclass(frozen=True)
class Sheet:
    path: Path
    columns: list[Column]
    lines: Array  # for each row, the line of the file on which it starts
    delimiter: str
    decimal: str | None

    def column(self, name: str) -> Column:
        """By its exact name, or else whatever the letter case, spaces and punctuation."""
        exact, loosened = clean(name), loose(name)
        found = [column for column in self.columns if column.name == exact]
        found = found or [column for column in self.columns if loose(column.name) == loosened]
        if len(found) == 1:
            return found[0]
        if found:
            raise InputError(f"{self.path} has {len(found)} columns named {quoted(name)}")
        names = listed([column.name for column in self.columns])
        raise InputError(f"{self.path} has no column {quoted(name)}; its columns are {names}")

    def cell(self, column: Column, among: Array) -> str:
        """Words for the first cell of a column whose value is marked in `among`."""
        row = among[column.codes].argmax()
        return (
            f"{self.path}, line {self.lines[row]}, column {quoted(column.name)}: "
            f"{quoted(column.values[column.codes[row]])}"
        )


def clean(cell: str) -> str:
    return unicodedata.normalize("NFC", cell.strip(PADDING))


def loose(name: str) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold()) or clean(name)


def read_sheet(
    path: Path,
    expected: Sequence[str],
    form: CsvFormat,
    note: Note,
    layouts: Sequence[Sequence[str]] = (),
) -> Sheet:
    """`expected` names mark the header. Without one, the layout of the file's width applies."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; a table must be a CSV file")
    if path.stat().st_size > MOST_CSV_BYTES:
        raise InputError(f"{path} is larger than the limit of {MOST_CSV_BYTES // GIB} GiB")
    encoding = form.encoding or "utf-8"
    try:
        with path.open(encoding=encoding) as file:
            start = list(islice(file, 2 * HEAD_ROWS))
            start[:1] = [line.removeprefix("\ufeff") for line in start[:1]]
            delimiter = form.delimiter or _delimiter(start)
            rows = _rows(chain(start, file), delimiter, path)
            head = list(islice(rows, HEAD_ROWS))
            if not head:
                raise InputError(f"{path} is empty")
            layouts = [form.column_names] if form.column_names else layouts
            names, skip = _header(head, expected, layouts, path, note)
            if head[skip:] and len(names) > 1 and not "".join(head[skip].cells).strip(DASHES):
                note(f"{path}: skipped line {head[skip].line}, which holds only dashes")
                skip += 1
            columns, lines = _columns(chain(head[skip:], rows), names, path, note)
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding} text. Save it as 'CSV UTF-8', or pass its --encoding: "
            "cp1252 for Excel's plain CSV in Western Europe and America, utf-16 for 'Unicode text'"
        ) from None
    return Sheet(path, columns, lines, delimiter, form.decimal)


def _delimiter(lines: list[str]) -> str:
    from clevercsv import Detector

    sample = "".join(line for line in lines if line.strip())[:20_000].replace("\0", "")
    dialect = Detector().detect(sample, delimiters=[",", ";", "\t", "|"])
    return str(dialect.delimiter if dialect and dialect.delimiter else ",")


def _rows(lines: Iterator[str], delimiter: str, path: Path) -> Iterator[Row]:
    """The rows that hold anything."""
    # Strict, or a stray quote would swallow the rows after it; padding alone is forgiven.
    padded = re.compile(rf'" +(?={re.escape(delimiter)}|$)')
    lines = (padded.sub('"', line) if '" ' in line else line for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            if "".join(cells).strip(PADDING):
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}; is a quote left open?") from None


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip(PADDING)) for cell in cells)


def _header(
    head: list[Row],
    expected: Sequence[str],
    layouts: Sequence[Sequence[str]],
    path: Path,
    note: Note,
) -> tuple[list[str], int]:
    """The columns' names, and how many rows lie above the data."""
    wanted = {loose(name) for name in expected}
    fullest = max(head, key=lambda row: _filled(row.cells)).cells
    matches = [len(wanted.intersection(map(loose, row.cells))) for row in head]
    if layouts and max(matches) < max(2, len(wanted)) and matches[0] < _filled(head[0].cells):
        for layout in layouts:
            if len(head[0].cells) >= len(layout) and not _filled(fullest[len(layout) :]):
                names = [clean(name) for name in layout]
                return names, int(list(map(loose, head[0].cells)) == list(map(loose, names)))
        raise InputError(
            f"{path}, line {head[0].line} has {counted(len(head[0].cells), 'cell')}, but "
            f"--column-names gives {len(layouts[0])}: {listed(layouts[0])}"
        )
    wide = [2 * _filled(row.cells) > _filled(fullest) for row in head]
    if not max(matches):
        row = head[wide.index(True)]
        raise NoHeaderError(
            f"{path} has no column {listed(expected[:1])}: line {row.line} holds "
            f"{listed(row.cells)}. If the file has no header, pass --column-names"
        )
    place = max(range(len(head)), key=lambda index: (matches[index], wide[index]))
    header = head[place]
    for row in head[:place]:
        if _filled(row.cells) >= max(3, _filled(header.cells)):
            raise InputError(
                f"{path}: line {header.line} looks like the header, but line {row.line} above it "
                "is a full row. Remove that, or pass --column-names if the file has no header"
            )
    if place:
        note(f"{path}: skipped {counted(place, 'row')} above the header on line {header.line}")
    return [clean(cell) for cell in header.cells], place + 1


def _columns(
    rows: Iterator[Row], names: list[str], path: Path, note: Note
) -> tuple[list[Column], Array]:
    while not names[-1]:
        names = names[:-1]
    if len(names) > MOST_COLUMNS:
        raise InputError(f"{path} has {len(names):,} columns; the limit is {MOST_COLUMNS:,}")
    places: list[dict[str, int]] = [defaultdict(count().__next__) for _ in names]
    codes, lines = [array("i") for _ in names], array("i")
    while block := list(islice(rows, 1024)):
        kept = []
        for line, cells in block:
            if len(cells) < len(names) or (
                len(cells) > len(names) and _filled(cells[len(names) :])
            ):
                raise InputError(
                    f"{path}, line {line} has {counted(len(cells), 'cell')} for "
                    f"{counted(len(names), 'named column')}: {listed(cells, 4)}"
                )
            if cells == names:
                note(f"{path}: skipped line {line}, which repeats the header")
            else:
                kept.append(cells)
                lines.append(line)
        for place, column, texts in zip(places, codes, zip(*kept, strict=False), strict=False):
            column.extend(map(place.__getitem__, texts))
    if not lines:
        raise InputError(f"{path} has a header but no rows")
    columns = [
        Column(name, [clean(value) for value in place], np.asarray(column))
        for name, place, column in zip(names, places, codes, strict=True)
    ]
    return columns, np.asarray(lines)

"""CSV output in which text stays text when a spreadsheet opens it."""

import codecs
import csv
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

from tfparity.runs.writing import replacing

FORMULA = re.compile(r"(?!-[0-9]+\Z)(\s*[-=+@]|[\t\r])")


def as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def write_csv(
    path: Path, header: Sequence[str], rows: Iterable[Iterable[object]], encoding: str = "utf-8"
) -> None:
    with replacing(path) as file:
        writer = csv.writer(codecs.getwriter(encoding)(file, "backslashreplace"))
        writer.writerows(map(as_text, row) for row in chain([header], rows))

"""Cells as numbers, with a decimal point or a decimal comma."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tfparity.data.examples import Array
from tfparity.data.sheet import Column, Sheet
from tfparity.data.wording import Note, counted
from tfparity.errors import InputError

MISSING = {"", "?", "na", "n/a", "#n/a", "nan", "null"}  # in any column and any letter case
MISSING_NUMBER = MISSING | {"none", "-", "."}
SPACES = " '\u2019\u00a0\u202f"  # may group thousands with either decimal mark
LARGEST = 1e37  # twice a mean of such numbers still fits in float32


class Notation:
    def __init__(self, mark: str, group: str) -> None:
        whole = rf"\d+|[1-9]\d{{0,2}}(?:[{group}{SPACES}]\d{{3}})+"
        self.pattern = re.compile(
            rf"[-+\u2212]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"
        )
        self.plain = str.maketrans({mark: ".", "\u2212": "-"} | dict.fromkeys(group + SPACES, ""))

    def read(self, values: list[str]) -> Array:
        """NaN for what is not a number in this notation."""
        matches, plain = self.pattern.fullmatch, self.plain
        return np.array([float(v.translate(plain)) if matches(v) else math.nan for v in values])


NOTATIONS = {".": Notation(".", ","), ",": Notation(",", ".")}


@dataclass(frozen=True)
class Numerals:
    """Each of a column's values, read in both notations."""

    column: Column
    readings: dict[str, Array]
    missing: Array

    @classmethod
    def of(cls, column: Column) -> Numerals:
        readings = {mark: notation.read(column.values) for mark, notation in NOTATIONS.items()}
        return cls(column, readings, np.array([v.lower() in MISSING_NUMBER for v in column.values]))

    @property
    def numeric(self) -> Array:
        return np.asarray(~(np.isnan(self.readings["."]) & np.isnan(self.readings[","])))

    @property
    def ambiguous(self) -> Array:
        """Such as 1,234."""
        point, comma = self.readings["."], self.readings[","]
        return np.asarray((point < comma) | (point > comma))

    @property
    def mark(self) -> str | None:
        """The decimal mark that most values prove, if any does."""
        unread = {mark: np.isnan(values).sum() for mark, values in self.readings.items()}
        if unread["."] == unread[","] == (~self.numeric).sum():
            return None
        return "." if unread["."] <= unread[","] else ","


def read_numbers(sheet: Sheet, columns: Sequence[Numerals], note: Note) -> list[Array]:
    """For each column, float64 [rows] with NaN where a value is missing."""
    proven = {numerals.mark for numerals in columns} - {None}
    in_file = proven.pop() if len(proven) == 1 else None
    return [_read(sheet, numerals, in_file, note) for numerals in columns]


def _read(sheet: Sheet, numerals: Numerals, in_file: str | None, note: Note) -> Array:
    column, ambiguous = numerals.column, numerals.ambiguous
    mark = sheet.decimal or numerals.mark or in_file
    values = numerals.readings[mark or "."]
    grouped = ambiguous & (np.abs(values) >= 1000)
    # A file without commas between its cells may come from where 1.234 is over a thousand.
    if mark is None and (grouped.any() or (ambiguous.any() and sheet.delimiter != ",")):
        raise InputError(
            f"{sheet.cell(column, ambiguous)} may have a decimal mark or a thousands separator. "
            "Pass --decimal . or --decimal , to say which mark is the decimal one"
        )
    if (wrong := np.isnan(values) & ~numerals.missing).any():
        if (wrong & ~numerals.numeric).any():
            raise InputError(
                f"{sheet.cell(column, wrong & ~numerals.numeric)} is not a finite number. Correct "
                "it or leave it empty; or train with the column in --categories or --ignore"
            )
        raise InputError(f"{sheet.cell(column, wrong)} does not have the decimal mark {mark!r}")
    if (huge := np.abs(values) > LARGEST).any():
        raise InputError(f"{sheet.cell(column, huge)} is beyond the limit of {LARGEST:g}")
    if grouped.any() and not sheet.decimal:
        note(f"{sheet.cell(column, grouped)} was read as {values[grouped.argmax()]:.0f}")
    if missing := numerals.missing[column.codes].sum():
        note(
            f"{sheet.cell(column, numerals.missing)} is a missing number; the training mean takes "
            f"its place ({counted(missing, 'row')})"
        )
    return np.asarray(values[column.codes])

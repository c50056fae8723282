"""Turn a sheet into what a table model takes, by a schema."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tfparity.data.examples import Array
from tfparity.data.numerals import MISSING, Numerals, read_numbers
from tfparity.data.schema import TableSchema
from tfparity.data.sheet import Column, Sheet
from tfparity.data.spellings import count_values, look_up, merge_spellings
from tfparity.data.splits import check_classes, in_class_order
from tfparity.data.wording import Note, counted, listed, quoted
from tfparity.errors import InputError

WHOLE_FLOAT = re.compile(r"-?[0-9]{1,15}[.,][0-9]+([eE][-+]?[0-9]{1,2})?")


def encode(
    sheet: Sheet, schema: TableSchema, note: Note, parsed: Mapping[Column, Numerals] | None = None
) -> dict[str, Array]:
    """The model's inputs for every row. `parsed` holds columns that were read as numbers before."""
    columns = [sheet.column(number.name) for number in schema.numbers]
    numerals = [(parsed or {}).get(column) or Numerals.of(column) for column in columns]
    inputs = {
        number.key: values.astype(np.float32)
        for number, values in zip(schema.numbers, read_numbers(sheet, numerals, note), strict=True)
    }
    for category in schema.categories:
        column = sheet.column(category.name)
        places = look_up(sheet, column, category.vocabulary, note)
        unseen = (places < 0) & np.array([v.lower() not in MISSING for v in column.values])
        if unseen.any():
            note(
                f"{sheet.cell(column, unseen)} is not in the vocabulary; such values are encoded "
                f"as all zeros ({counted(unseen[column.codes].sum(), 'row')})"
            )
        inputs[category.key] = np.array([*category.vocabulary, ""], object)[places][column.codes]
    return inputs


def _label_column(sheet: Sheet, name: str) -> Column:
    def plain(value: str) -> str:
        if WHOLE_FLOAT.fullmatch(value) and (number := float(value.replace(",", "."))).is_integer():
            return str(int(number))
        return value

    column = sheet.column(name)
    if (missing := np.array([value.lower() in MISSING for value in column.values])).any():
        raise InputError(
            f"{sheet.cell(column, missing)} is a missing label "
            f"({counted(missing[column.codes].sum(), 'row')}). Give each row one, or remove it"
        )
    return replace(column, values=[plain(value) for value in column.values])


def learn_classes(sheet: Sheet, label: str, as_written: bool) -> list[str]:
    column = _label_column(sheet, label)
    counts: Counter[str] = count_values(column, np.arange(len(sheet.lines)))
    classes = in_class_order(counts if as_written else merge_spellings(counts))
    if len(classes) > max(20, len(sheet.lines) / 2):
        raise InputError(
            f"{sheet.path}: the label {quoted(column.name)} has {len(classes):,} values in "
            f"{len(sheet.lines):,} rows, so it is an id or a measurement, not a class"
        )
    check_classes(classes, sheet.path)
    return classes


def encode_labels(sheet: Sheet, label: str, classes: list[str], note: Note) -> Array:
    column = _label_column(sheet, label)
    places = look_up(sheet, column, classes, note)
    if (places < 0).any():
        raise InputError(
            f"{sheet.cell(column, places < 0)} is not among the training classes, {listed(classes)}"
        )
    return np.asarray(places[column.codes])

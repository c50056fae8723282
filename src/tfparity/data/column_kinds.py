"""Learn each column's kind, mean and vocabulary from the training rows alone."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np

from tfparity.data.examples import Array
from tfparity.data.limits import MOST_FEATURES, MOST_VOCABULARY
from tfparity.data.numerals import Numerals, read_numbers
from tfparity.data.options import DataOptions
from tfparity.data.schema import CategoryColumn, NumberColumn, TableSchema
from tfparity.data.sheet import Column, Sheet
from tfparity.data.spellings import commonest_first, count_values, merge_spellings
from tfparity.data.wording import Note, quoted
from tfparity.errors import InputError

ENOUGH_TO_TELL = 20  # in fewer rows, any column may look like an id
FAR_FROM_ZERO = 3  # standard deviations
TINY = float(np.finfo(np.float32).tiny)
ID_NAME = re.compile(r"(?i:(^|[\W_])(id|index|key|no|nr|number)\W*$|^unnamed)|[a-z]I[dD]$")
WITH_UNIT = re.compile(r"[-+<>~]?[$€£¥]? ?[-+]?\d[\d.,' ]*(%|[$€£¥]| [^\W\d]{1,3})?")
# A placeholder of one of these names would rename an op or a variable of the TF1 graph.
RESERVED_KEYS = {
    "accuracy", "beta1_power", "beta2_power", "global_step", "hidden_1", "hidden_2", "labels",
    "logits", "loss", "probabilities", "save", "self",
}  # fmt: skip


def learn_schema(
    sheet: Sheet, rows: Array, label: Column, classes: list[str], options: DataOptions, note: Note
) -> tuple[TableSchema, dict[Column, Numerals]]:
    """The schema, and the number columns as they were parsed on the way."""
    as_written = {sheet.column(name) for name in options.categories or ()}
    numbers: dict[Column, Numerals] = {}
    vocabularies: dict[Column, list[str]] = {}
    for column in _selected(sheet, label, options, note):
        about = f"{sheet.path}: column {quoted(column.name)}"
        wanted = bool(options.columns) or column in as_written
        numerals, codes = Numerals.of(column), column.codes[rows]
        numeric, present = numerals.numeric[codes].sum(), (~numerals.missing[codes]).sum()
        if not present:
            note(f"{about} is left out: it has no value in the training rows")
        elif column not in as_written and 2 * numeric > present:
            if wanted or not _counts_rows(numerals, rows):
                numbers[column] = numerals
            else:
                note(f"{about} is left out: it looks like an id. List it in --columns to keep it")
        else:
            counts = count_values(column, rows)
            counts = counts if column in as_written else merge_spellings(counts)
            quantities = sum(count for v, count in counts.items() if WITH_UNIT.fullmatch(v))
            if quantities and column not in as_written:
                shown = np.array([bool(WITH_UNIT.fullmatch(v)) for v in column.values])
                note(
                    f"{sheet.cell(column, shown)} looks like a number, but the column is not read "
                    "as numbers: most of its cells have text or a unit"
                )
            if not wanted and len(counts) > max(ENOUGH_TO_TELL, present / 2):
                note(
                    f"{about} is left out: with {len(counts):,} values in {present:,} training "
                    "rows, it looks like an id or free text. List it in --categories to keep it"
                )
                continue
            if len(counts) > MOST_VOCABULARY:
                note(f"{about} keeps the commonest {MOST_VOCABULARY:,} of {len(counts):,} values")
            vocabularies[column] = sorted(commonest_first(counts)[:MOST_VOCABULARY])

    keys = model_keys(column.name for column in [*numbers, *vocabularies])
    values = read_numbers(sheet, list(numbers.values()), lambda _: None)  # `encode` will remark
    schema = TableSchema(
        classes,
        label.name,
        [_number(c.name, keys[c.name], v[rows]) for c, v in zip(numbers, values, strict=True)],
        [CategoryColumn(c.name, keys[c.name], words) for c, words in vocabularies.items()],
    )
    if not schema.features:
        raise InputError(f"{sheet.path} has no column to learn from beside the label")
    if schema.features > MOST_FEATURES:
        raise InputError(
            f"{sheet.path} encodes to {schema.features:,} features; the limit is "
            f"{MOST_FEATURES:,}. Choose fewer --columns"
        )
    return schema, numbers


def _selected(sheet: Sheet, label: Column, options: DataOptions, note: Note) -> list[Column]:
    """In the order of their names, so that the file's order does not matter."""
    ignored = {label, *(sheet.column(name) for name in options.ignore or ())}
    if options.columns:
        columns = {sheet.column(name) for name in options.columns}
    else:
        for place, column in enumerate(sheet.columns, 1):
            if not column.name and any(column.values):
                note(f"{sheet.path}: column {place} is left out: it has no name")
        columns = {sheet.column(column.name) for column in sheet.columns if column.name}
    return sorted(columns - ignored, key=lambda column: (column.name.lower(), column.name))


def _counts_rows(numerals: Numerals, rows: Array) -> bool:
    """Whether a column of whole numbers only tells the rows apart."""
    values = numerals.readings["."][numerals.column.codes[rows]]
    if len(rows) < ENOUGH_TO_TELL or len(np.unique(values)) < len(rows) or (values % 1).any():
        return False
    offsets = set((values - rows).tolist())
    return bool(ID_NAME.search(numerals.column.name)) or offsets in ({0}, {1})


def _number(name: str, key: str, values: Array) -> NumberColumn:
    mean, deviation = float(np.nanmean(values)), float(np.nanstd(values))
    varies = deviation > max(TINY, float(np.spacing(np.float32(abs(mean)))) / 4)
    # Divided by its size, a column such as a year would be nearly the same in every row.
    if FAR_FROM_ZERO * deviation < abs(mean) and varies:
        return NumberColumn(name, key, mean, 2 * deviation, centre=mean)
    divisor = 2 * float(np.nanmean(np.abs(values)))
    return NumberColumn(name, key, mean, divisor if divisor > TINY else 1.0)


def model_keys(names: Iterable[str]) -> dict[str, str]:
    """For each column a name that TensorFlow accepts for an op, a scope and a signature's input."""
    keys: dict[str, str] = {}
    taken = set(RESERVED_KEYS)
    for name in sorted(names, key=lambda name: (name.lower(), name)):
        letters = unicodedata.normalize("NFKD", name.casefold()).encode("ascii", "ignore").decode()
        stem = "_".join(re.findall(r"[a-z0-9]+", letters))[:64]
        key = stem = stem if stem[:1].isalpha() else f"column_{stem}".rstrip("_")
        number = 1
        while not taken.isdisjoint([key, f"{key}_indicator"]):
            number += 1
            key = f"{stem}_{number}"
        taken |= {key, f"{key}_indicator"}
        keys[name] = key
    return keys

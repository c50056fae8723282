"""Cells as categories: which spellings mean the same value."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tfparity.data.examples import Array
from tfparity.data.numerals import MISSING
from tfparity.data.sheet import Column, Sheet
from tfparity.data.wording import Note, quoted

# In the syntax that Python and TensorFlow share, since an exported model applies it too.
WHOLE_NUMBER = r"^(-?[0-9]+)[.,]0+$"
# Spaces that do not break or have another width, and characters that cannot be seen.
RESPACINGS = {
    "[\u00a0\u2000-\u200a\u202f\u205f\u3000]": " ",
    "[\u00ad\u200b\u200e\u200f\u2060\ufeff]": "",
}


def with_plain_spaces(sheet: Sheet) -> Sheet:
    def plain(value: str) -> str:
        for pattern, replacement in RESPACINGS.items():
            value = re.sub(pattern, replacement, value)
        return value.strip(" ")

    columns = [
        replace(column, values=[v if v.isascii() else plain(v) for v in column.values])
        for column in sheet.columns
    ]
    return replace(sheet, columns=columns)


def folded(value: str) -> str:
    """Without letter case, and 3.0 as 3."""
    return re.sub(WHOLE_NUMBER, r"\1", value.lower())


def count_values(column: Column, rows: Array) -> Counter[str]:
    """How often each value that is not missing occurs in `rows`."""
    counts: Counter[str] = Counter()
    for value, count in zip(column.values, np.bincount(column.codes[rows]).tolist(), strict=False):
        if count and value.lower() not in MISSING:
            counts[value] += count
    return counts


def commonest_first(counts: Counter[str]) -> list[str]:
    return sorted(counts, key=lambda value: (-counts[value], value))


def merge_spellings(counts: Counter[str]) -> Counter[str]:
    """Count each value under its commonest spelling. Codes of one letter keep their case."""
    chosen: dict[str, str] = {}
    merged: Counter[str] = Counter()
    for value in commonest_first(counts):
        key = value if len(value) == 1 else folded(value)
        merged[chosen.setdefault(key, value)] += counts[value]
    return merged


def other_spellings(vocabulary: Sequence[str]) -> dict[str, str]:
    """From a folded spelling to the one entry that it can mean."""
    counts = Counter(map(folded, vocabulary))
    return {folded(entry): entry for entry in vocabulary if counts[folded(entry)] == 1}


def look_up(sheet: Sheet, column: Column, vocabulary: Sequence[str], note: Note) -> Array:
    """For each of a column's values its place in the vocabulary, or -1."""
    places = {entry: place for place, entry in enumerate(vocabulary)}
    others = other_spellings(vocabulary)
    entries = [v if v in places else others.get(folded(v), "") for v in column.values]
    respelt = np.array([
        entry not in ("", value) and entry.lower() == value.lower()
        for value, entry in zip(column.values, entries, strict=True)
    ])  # fmt: skip
    if respelt.any():
        note(
            f"{sheet.cell(column, respelt)} was read as {quoted(entries[respelt.argmax()])}. To "
            "keep such spellings apart, train with the column in --categories"
        )
    return np.array([places.get(entry, -1) for entry in entries], np.int32)

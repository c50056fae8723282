"""A CSV file as people save it gives the clean file's examples, or a message with the cause."""

import unicodedata

import numpy as np
import pytest

from tests.data.samples import as_text, fruit_rows, load, write_table
from tfparity import InputError
from tfparity.data import sheet
from tfparity.data.loaded import fingerprint

ROWS = fruit_rows()
HEADER, BODY = ROWS[0], ROWS[1:]
CLEAN = as_text(ROWS)


def with_cell(line, column, value):
    rows = [list(row) for row in ROWS]
    rows[line - 1][column] = value
    return as_text(rows)


SAME = {
    "byte order mark": "\ufeff" + CLEAN,
    "crlf": as_text(ROWS, end="\r\n"),
    "cr": as_text(ROWS, end="\r"),
    "no final line end": CLEAN.rstrip(),
    "semicolons and decimal commas": as_text(ROWS, ";").replace(".", ","),
    "quoted decimal commas": as_text([[f'"{c.replace(".", ",")}"' for c in r] for r in ROWS]),
    "tabs": as_text(ROWS, "\t"),
    "sep line": "sep=;\n" + as_text(ROWS, ";"),
    "header in capitals": as_text([[name.upper() for name in HEADER], *BODY]),
    "padded cells": as_text([[f" {cell}\u00a0" for cell in row] for row in ROWS]),
    "padded quotes": as_text([[f' "{cell}" ' for cell in row] for row in ROWS]),
    "trailing nul": with_cell(2, 1, "red\0"),
    "empty rows": as_text([HEADER, [], *BODY[:9], ["  "], [""] * 5, *BODY[9:], [""] * 5]),
    "empty last column": as_text([[*row, ""] for row in ROWS]),
    "title": "Fruit, by kind\n\n" + CLEAN,
    "title that is the label": "kind,,,,\n,,,,\n" + CLEAN,
    "dashes for units": as_text([HEADER, ["-", "", "", "-", ""], *BODY]),
    "repeated header": as_text([*ROWS[:20], HEADER, *ROWS[20:]]),
    "unnamed index": as_text([["", *HEADER], *([str(n), *row] for n, row in enumerate(BODY))]),
    "reversed columns": as_text([row[::-1] for row in ROWS]),
    "separate accents": unicodedata.normalize("NFD", CLEAN),
    "exponents": as_text([HEADER, *([f"{float(row[0]):e}", *row[1:]] for row in BODY)]),
    "a category in capitals": with_cell(3, 1, "Yellow"),
    "a label in capitals": with_cell(2, 2, "APPLE"),
}


def summary(data):
    return data.arguments, data.schema.classes, fingerprint(data.train), fingerprint(data.test)


def read(tmp_path, text, encoding="utf-8", **options):
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    return load(tmp_path / "t.csv", **{"label": "kind"} | options)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return summary(load(write_table(tmp_path_factory.mktemp("clean") / "t.csv"), label="kind")[0])


@pytest.mark.parametrize("form", SAME)
def test_gives_the_clean_result(tmp_path, clean, form):
    assert summary(read(tmp_path, SAME[form])[0]) == clean


@pytest.mark.parametrize(
    ("form", "word"),
    [
        ("title", "skipped 1 row above the header on line 3"),
        ("dashes for units", "skipped line 2"),
        ("repeated header", "skipped line 21"),
        ("unnamed index", "column 1 is left out"),
        ("a label in capitals", "line 2, column 'kind': 'APPLE' was read as 'apple'"),
    ],
)
def test_nothing_is_dropped_or_changed_without_a_word(tmp_path, form, word):
    assert any(word in note for note in read(tmp_path, SAME[form])[1])


@pytest.mark.parametrize("text", [as_text(BODY), CLEAN], ids=["headerless", "with its header"])
def test_columns_can_be_named(tmp_path, clean, text):
    assert summary(read(tmp_path, text, column_names=HEADER)[0]) == clean


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(tmp_path, clean, encoding):
    with pytest.raises(InputError, match=r"t\.csv is not utf-8 text.*--encoding"):
        read(tmp_path, CLEAN, encoding)
    assert summary(load(tmp_path / "t.csv", label="kind", encoding=encoding)[0]) == clean


REFUSED = {
    "empty": ("", "is empty"),
    "header only": (as_text([HEADER]), "has a header but no rows"),
    "no header": (as_text(BODY), "has no column 'kind'.*--column-names"),
    "short row": (CLEAN + "1,red\n", "line 62 has 2 cells for 5"),
    "long row": (with_cell(7, 0, "1,5"), "line 7 has 6 cells for 5"),
    "open quote": (with_cell(7, 4, '"Perú'), "line 7.*quote"),
    "text in numbers": (with_cell(5, 0, "about 90"), "line 5, column 'Weight .g.': 'about 90'"),
    "spreadsheet error": (with_cell(5, 3, "#DIV/0!"), "line 5, column 'seeds'"),
    "infinity": (with_cell(5, 0, "inf"), "line 5.*not a finite number"),
    "beyond float32": (with_cell(5, 0, "1e99"), "line 5.*beyond the limit"),
    "two decimal marks": (with_cell(5, 0, '"90,5"'), "line 5.*decimal mark"),
    "units": (as_text([HEADER, ["g", "", "", "count", ""], *BODY]), "line 2, column 'kind'"),
    "missing label": (with_cell(9, 2, "NaN"), "line 9, column 'kind'.*missing label"),
    "one class": (as_text([HEADER, *BODY[::3]]), "only one class, 'apple'"),
    "column twice": (with_cell(1, 3, "colour"), "2 columns named 'colour'"),
    "rows above the header": (as_text([*BODY[:2], *ROWS]), "line 1 above it is a full row"),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_names_the_file_and_the_line(tmp_path, fault):
    text, cause = REFUSED[fault]
    with pytest.raises(InputError, match=rf"t\.csv.*{cause}"):
        read(tmp_path, text)


def numbers(tmp_path, cells, delimiter=";", **options):
    rows = [["x", "kind"], *([cell, "ab"[n % 2]] for n, cell in enumerate(cells))]
    data, _ = read(tmp_path, as_text(rows, delimiter), test_data=tmp_path / "t.csv", **options)
    return data.test.inputs["x"]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.234", "2,5"], [1234, 2.5]),
        (["1,234", "2.5"], [1234, 2.5]),
        (["1,234", "0,125"], [1.234, 0.125]),
        (["1.234,5", "1 000"], [1234.5, 1000]),
        (["1,234,567", "\u22123"], [1234567, -3]),
    ],
)
def test_other_cells_settle_the_decimal_mark(tmp_path, cells, values):
    np.testing.assert_array_equal(numbers(tmp_path, cells), np.float32(values))


@pytest.mark.parametrize(
    ("cell", "by_point", "by_comma"), [("1.250", 1.25, 1250), ("1,250", 1250, 1.25)]
)
def test_an_ambiguous_number_needs_the_option(tmp_path, cell, by_point, by_comma):
    with pytest.raises(InputError, match=r"line 2, column 'x'.*--decimal"):
        numbers(tmp_path, [cell, "7"])
    assert numbers(tmp_path, [cell, "7"], decimal=".")[0] == by_point
    assert numbers(tmp_path, [cell, "7"], decimal=",")[0] == by_comma


def test_a_point_between_commas_is_decimal(tmp_path):
    assert numbers(tmp_path, ["1.250", "7"], ",")[0] == 1.25


@pytest.mark.parametrize("limit", ["MOST_CSV_BYTES", "MOST_COLUMNS"])
def test_limits(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(sheet, limit, 4)
    with pytest.raises(InputError, match="limit"):
        read(tmp_path, CLEAN)

"""Labelled CSV files, split and encoded."""

from pathlib import Path

from tfparity.data.column_kinds import learn_schema
from tfparity.data.data_sets import DATA_SETS
from tfparity.data.examples import Examples
from tfparity.data.loaded import Parts
from tfparity.data.request import Request
from tfparity.data.schema import TableSchema
from tfparity.data.sheet import NoHeaderError, Sheet, read_sheet
from tfparity.data.spellings import with_plain_spaces
from tfparity.data.tables import encode, encode_labels, learn_classes
from tfparity.data.wording import Note
from tfparity.errors import InputError


def load_table(request: Request, schema: TableSchema | None) -> Parts:
    options, note = request.options, request.note
    label = schema.label if schema else options.label or DATA_SETS[request.recipe.data_set].label
    path, test_path = request.path, request.test_path
    if (path / "train.csv").exists() and (
        path / "eval.csv"
    ).exists():  # as the data set is laid out
        path, test_path = path / "train.csv", test_path or path / "eval.csv"

    def read(file: Path) -> Sheet:
        try:
            sheet = read_sheet(file, [label or "", *(options.columns or ())], options, note)
        except NoHeaderError as error:
            if options.label or schema:
                raise
            raise InputError(f"name the column to predict with --label: {error}") from None
        return sheet if schema and not schema.plain_spaces else with_plain_spaces(sheet)

    if request.test_only and test_path and schema:
        test = every_row(read(test_path), schema, note)
        return Parts(test.take(slice(0)), test.take(slice(0)), test, schema)

    sheet = read(path)
    column = sheet.column(label or "")
    as_written = any(sheet.column(name) is column for name in options.categories or ())
    classes = schema.classes if schema else learn_classes(sheet, column.name, as_written)
    labels = encode_labels(sheet, column.name, classes, note)
    split = request.split(labels, has_test=test_path is not None)
    parsed = None
    if schema is None:
        schema, parsed = learn_schema(sheet, split.train, column, classes, options, note)
    examples = Examples(encode(sheet, schema, note, parsed), labels)
    test = every_row(read(test_path), schema, note) if test_path else examples.take(split.test)
    return Parts(examples.take(split.train), examples.take(split.validation), test, schema)


def every_row(sheet: Sheet, schema: TableSchema, note: Note) -> Examples:
    labels = encode_labels(sheet, schema.label, schema.classes, note)
    return Examples(encode(sheet, schema, note), labels)

"""Files that come after training, read by the schema that was saved with a run."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tfparity.data.examples import Examples, Inputs
from tfparity.data.image_data import every_image
from tfparity.data.image_sources import find_readers, unlabelled_images
from tfparity.data.options import CsvFormat
from tfparity.data.pixels import Images
from tfparity.data.schema import ImageSchema, Schema, TableSchema
from tfparity.data.sheet import Sheet, loose, read_sheet
from tfparity.data.spellings import with_plain_spaces
from tfparity.data.table_data import every_row
from tfparity.data.tables import encode
from tfparity.data.tones import Survey
from tfparity.data.wording import Note


def load_labelled(
    path: Path, schema: Schema, trained: CsvFormat, form: CsvFormat, note: Note
) -> Examples:
    """`trained` is how the training file was written, and `form` how this one is."""
    if isinstance(schema, TableSchema):
        return every_row(_read(path, schema, trained, form, note), schema, note)
    found = find_readers(path, None, note, schema.classes).for_testing()
    _note_losses(found.images, schema, note)
    return every_image(found, schema)


def load_unlabelled(
    paths: Sequence[Path], schema: Schema, trained: CsvFormat, form: CsvFormat, note: Note
) -> tuple[list[str], list[Inputs]]:
    """A name for each example, and the examples in one or more parts."""
    sources: list[str] = []
    parts: list[Inputs] = []
    if isinstance(schema, ImageSchema):
        for names, images in unlabelled_images(paths, note):
            sources += names
            _note_losses(images, schema, note)
            parts.append(images.read(np.arange(images.count), schema.shape, schema.tones))
    else:
        for path in paths:
            sheet = _read(path, schema, trained, form, note)
            sources += [f"{path}:{line}" for line in sheet.lines.tolist()]
            parts.append(encode(sheet, schema, note))
    return sources, parts


def _note_losses(images: Images, schema: ImageSchema, note: Note) -> None:
    for loss in Survey.of(images.toned(np.arange(images.count))).losses(schema.tones):
        note(f"{images.path}: {loss}")


def _read(
    path: Path, schema: TableSchema, trained: CsvFormat, form: CsvFormat, note: Note
) -> Sheet:
    """After training on a file without a header, later ones may lack it too, and the label."""
    names = trained.column_names or []
    layouts = [names, [n for n in names if loose(n) != loose(schema.label)]] if names else []
    sheet = read_sheet(path, [column.name for column in schema.columns], form, note, layouts)
    return with_plain_spaces(sheet) if schema.plain_spaces else sheet

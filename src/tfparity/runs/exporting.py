"""Write a run as a SavedModel that needs only TensorFlow."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, cast

from tfparity.data.schema import ImageSchema, schema_to_json
from tfparity.errors import InputError
from tfparity.runs.folder import read_settings
from tfparity.runs.scoring import open_trained
from tfparity.runs.watcher import Watcher, collect_notes
from tfparity.runs.writing import write_json, write_model

if TYPE_CHECKING:
    from tfparity.pairs.keras_side import KerasSide


@dataclass(frozen=True)
class Export:
    path: str
    inputs: dict[str, str]  # of the signature `serving_default`, each with what it takes
    classes: list[str]
    notes: list[str]


def export(run: str | Path, out: str | Path, *, watcher: Watcher | None = None) -> Export:
    """Write the weights and preprocessing of a run of either API to the new folder `out`."""
    folder, target, watcher = Path(run).expanduser(), Path(out).expanduser(), watcher or Watcher()
    note, notes = collect_notes(watcher)
    settings = read_settings(folder)
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{target} already exists; choose a new or empty folder")
    side = cast("KerasSide", open_trained(folder, settings, "tf2", watcher, note))
    schema = settings.schema

    from tfparity.runs.serving import archive_of

    def write(partial: Path) -> None:
        archive_of(side.model, schema).write_out(str(partial), verbose=False)
        (partial / "assets.extra").mkdir()
        write_json(partial / "assets.extra" / "schema.json", schema_to_json(schema))

    write_model(target.resolve(), write)
    if isinstance(schema, ImageSchema):
        inputs = {"images": "uint8 [rows, height, width, channels], of any size"}
    else:
        inputs = {c.key: f"float32 [rows], column {c.name!r}" for c in schema.numbers}
        inputs |= {c.key: f"string [rows], column {c.name!r}" for c in schema.categories}
    return Export(str(target), inputs, schema.classes, notes)

"""Apply a run to new images or rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tfparity.data.examples import Array
from tfparity.data.later import load_unlabelled
from tfparity.data.options import CsvFormat
from tfparity.data.request import check_options, existing
from tfparity.errors import InputError
from tfparity.pairs.side import Api
from tfparity.runs.folder import read_settings
from tfparity.runs.scoring import check_api, open_trained
from tfparity.runs.spreadsheet import write_csv
from tfparity.runs.watcher import Watcher, collect_notes


@dataclass(frozen=True)
class Predictions:
    classes: list[str]
    sources: list[str]  # a picture's path, "file.npz[row]" or "file.csv:line"
    probabilities: Array  # [sources, classes]
    notes: list[str]

    @property
    def predicted(self) -> list[str]:
        """The likeliest class of each source."""
        return [self.classes[place] for place in self.probabilities.argmax(axis=1)]

    def to_csv(self, path: str | Path) -> None:
        header = ["source", "class", *(f"probability of {name}" for name in self.classes)]
        rows = zip(self.sources, self.predicted, *self.probabilities.T, strict=True)
        write_csv(Path(path), header, rows, "utf-8-sig")  # the mark tells Excel that it is UTF-8


def predict(
    run: str | Path,
    files: str | Path | Sequence[str | Path],
    *,
    api: Api | None = None,
    csv: CsvFormat | None = None,
    watcher: Watcher | None = None,
) -> Predictions:
    """Classify pictures, folders of them and arrays of images, or the rows of CSV files.

    They go through the preprocessing that was saved with the run.
    """
    folder, watcher, csv = Path(run).expanduser(), watcher or Watcher(), csv or CsvFormat()
    note, notes = collect_notes(watcher)
    check_api(api)
    settings = read_settings(folder)
    check_options(settings.pair, csv)
    paths = [existing(file) for file in ([files] if isinstance(files, str | Path) else files)]
    if not paths:
        raise InputError("there is no file to predict on")
    sources, parts = load_unlabelled(paths, settings.schema, settings.options, csv, note)
    side = open_trained(folder, settings, api or settings.api, watcher, note)
    probabilities = np.concatenate([side.predict(inputs) for inputs in parts])
    if not (finite := np.isfinite(probabilities).all(axis=1)).all():
        raise InputError(
            f"{sources[finite.argmin()]} overflows the model: its output is not finite"
        )
    return Predictions(settings.schema.classes, sources, probabilities, notes)

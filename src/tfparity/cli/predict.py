"""Classify images or the rows of a table with a run."""

import argparse
from pathlib import Path

from tfparity.cli.data_options import add_csv_arguments, csv_format
from tfparity.cli.outcome import Outcome
from tfparity.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", metavar="RUN", help="a folder written by `train`")
    add("files", nargs="+", metavar="FILE", help="PNG, JPEG, a folder, .npz, .npy, IDX or CSV")
    add("--out", type=Path, metavar="CSV", help="write every probability to this new file")
    add("--api", choices=["tf1", "tf2"], help="default: the run's")
    add_csv_arguments(parser)


def run(arguments: argparse.Namespace) -> Outcome:
    from tfparity.cli.watching import TerminalWatcher
    from tfparity.reports.run_views import lines, predictions_view
    from tfparity.runs.prediction import predict

    out = arguments.out
    if out and (out.exists() or not out.parent.is_dir()):
        cause = "it already exists" if out.exists() else f"there is no folder {out.parent}"
        raise InputError(f"will not write {out}: {cause}")
    form, watcher = csv_format(arguments), TerminalWatcher()
    result = predict(arguments.run, arguments.files, api=arguments.api, csv=form, watcher=watcher)
    if out:
        result.to_csv(out)
    if not arguments.json:
        written = lines(f"Wrote {len(result.sources):,} predictions to {out}")
        return Outcome({}, written if out else predictions_view(result))
    rows = zip(result.sources, result.predicted, result.probabilities.tolist(), strict=True)
    predictions = [
        {
            "source": source,
            "class": name,
            "probability": max(chances),
            "probabilities": dict(zip(result.classes, chances, strict=True)),
        }
        for source, name, chances in rows
    ]
    return Outcome(
        {"classes": result.classes, "predictions": predictions, "notes": result.notes}, ""
    )

"""Write a run as a SavedModel with its preprocessing inside."""

import argparse
from dataclasses import asdict

from tfparity.cli.outcome import Outcome


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a folder written by `train`")
    parser.add_argument("--out", required=True, metavar="DIR", help="a new or empty folder")


def run(arguments: argparse.Namespace) -> Outcome:
    from tfparity.cli.watching import TerminalWatcher
    from tfparity.reports.run_views import lines
    from tfparity.runs.exporting import export

    result = export(arguments.run, arguments.out, watcher=TerminalWatcher())
    view = lines(
        f"Wrote a SavedModel to {result.path}. Its signature serving_default has:",
        *(f"  input  {name}: {kind}" for name, kind in result.inputs.items()),
        "  output class: string [rows]",
        f"  output probabilities: float32 [rows, {len(result.classes)}]",
    )
    return Outcome(asdict(result), view)

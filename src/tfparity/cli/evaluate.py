"""Score a run on its test data, or on other labelled data."""

import argparse
from dataclasses import asdict

from tfparity.cli.data_options import add_csv_arguments, csv_format
from tfparity.cli.outcome import Outcome


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a folder written by `train`")
    parser.add_argument("--data", metavar="PATH", help="default: the run's own test data")
    parser.add_argument("--api", choices=["tf1", "tf2"], help="default: the run's")
    add_csv_arguments(parser)


def run(arguments: argparse.Namespace) -> Outcome:
    from tfparity.cli.watching import TerminalWatcher
    from tfparity.reports.run_views import evaluation_view
    from tfparity.runs.evaluation import evaluate

    form, watcher = csv_format(arguments), TerminalWatcher()
    result = evaluate(arguments.run, arguments.data, api=arguments.api, csv=form, watcher=watcher)
    return Outcome(asdict(result), evaluation_view(result))

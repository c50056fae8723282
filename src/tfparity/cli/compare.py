"""Train pairs in TF1 and TF2 in lockstep, and say whether they agree."""

import argparse
from dataclasses import asdict

from tfparity.cli.data_options import add_data_arguments, data_options, print_note
from tfparity.cli.outcome import Outcome
from tfparity.cli.startup import start_tensorflow
from tfparity.pairs.catalogue import find_pair


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all that suit the data")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")
    add_data_arguments(parser)


def run(arguments: argparse.Namespace) -> Outcome:
    for name in arguments.names:
        find_pair(name)
    start_tensorflow()
    from tfparity.pairs.comparison import compare
    from tfparity.reports.comparison import ERRORS, comparison_view
    from tfparity.reports.terminal import console

    with console(stderr=True).status("Comparing"):
        results = compare(
            arguments.names, data=data_options(arguments), seed=arguments.seed, note=print_note
        )
    pairs = [
        {
            "name": result.name,
            "equivalent": result.equivalent,
            "data": result.data,
            "largest_errors": {
                name: result.report.largest_errors.get(stage) for stage, name in ERRORS.items()
            },
            "tf1": asdict(result.tf1),
            "tf2": asdict(result.tf2),
            "findings": [asdict(finding) for finding in result.report.findings],
            "not_checked": result.report.not_checked,
        }
        for result in results
    ]
    equivalent = all(result.equivalent for result in results)
    data = {"equivalent": equivalent, "pairs": pairs}
    return Outcome(data, comparison_view(results), 0 if equivalent else 1)

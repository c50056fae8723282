"""Check a port, then write it with the TF1 model's weights and optimizer state."""

from argparse import ArgumentParser, Namespace

from tfparity.cli import check, startup
from tfparity.cli.outcome import Outcome


def add_arguments(parser: ArgumentParser) -> None:
    check.add_arguments(parser)
    parser.add_argument("--out", metavar="FILE.keras", required=True, help="the file to write")
    check.add_export(parser)
    parser.add_argument("--overwrite", action="store_true", help="replace what is already there")


def run(arguments: Namespace) -> Outcome:
    options = check.read_options(arguments)
    options |= {"overwrite": arguments.overwrite, "export": arguments.export}
    startup.start_tensorflow(checks=True)
    from tfparity.tasks.convert import convert

    report = convert(arguments.tf1_model, arguments.port, arguments.out, **options)
    return check.outcome(report, arguments, 0 if report.written else report.status)

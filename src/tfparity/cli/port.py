"""Write a Keras 3 model from the old file: its source, weights and training, all verified."""

from argparse import ArgumentParser, Namespace

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from tfparity.cli import check, startup
from tfparity.cli.outcome import Outcome
from tfparity.reports.terminal import console


def add_arguments(parser: ArgumentParser) -> None:
    check.add_model(parser)
    add = parser.add_argument
    add("--out", metavar="DIR", required=True, help="the folder for model.py and model.keras")
    add("--overwrite", action="store_true", help="replace those files if the folder has any")
    check.add_export(parser)
    check.add_options(parser)


def run(arguments: Namespace) -> Outcome:
    options = check.read_options(arguments)
    options |= {"overwrite": arguments.overwrite, "export": arguments.export}
    startup.start_tensorflow(checks=True)
    from tfparity.reports.port import port_view
    from tfparity.tasks.port import port

    terminal = console(stderr=True)
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn()
    with Progress(*columns, console=terminal, transient=True, refresh_per_second=2) as bar:
        task = bar.add_task("reading the model", total=None)

        def show(doing: str, done: int, total: int) -> None:
            if not terminal.is_terminal and doing != bar.tasks[0].description:
                terminal.print(f"{doing} ...")  # a log has no bar
            bar.update(task, description=doing, completed=done, total=total or None)
            bar.tasks[0].total = total or None

        report = port(arguments.tf1_model, arguments.out, progress=show, **options)
    return check.outcome(report, arguments, report.status)._replace(
        view=port_view(report, arguments.tf1_model)
    )

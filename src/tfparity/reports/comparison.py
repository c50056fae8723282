"""The table that `compare` prints."""

from collections.abc import Sequence

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from tfparity.checking.verdict import Stage
from tfparity.pairs.comparison import INDEPENDENT_ROWS, Comparison
from tfparity.reports.check import check_view
from tfparity.text import printable

# The check's stages, as they are called for a classifier.
ERRORS: dict[Stage, str] = {
    "forward": "logits",
    "loss": "loss",
    "gradients": "gradients",
    "update": "weights",
}


def comparison_view(results: Sequence[Comparison]) -> RenderableType:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0), pad_edge=False)
    table.add_column("pair", no_wrap=True)
    for heading in [*ERRORS.values(), "accuracy\nTF1    TF2"]:
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("verdict", no_wrap=True)
    for result in results:
        errors = [result.report.largest_errors.get(stage) for stage in ERRORS]
        table.add_row(
            result.name,
            *(_error(error) for error in errors),
            f"{result.tf1.accuracy:.3f}  {result.tf2.accuracy:.3f}",
            _verdict(result),
        )
    return Group(
        *(Text(f"Data: {printable(data)}") for data in dict.fromkeys(r.data for r in results)),
        "",
        table,
        "",
        "The verdict rests on the four errors. Each is the largest difference between",
        "the sides, in training steps that both take from a common state.",
        f"Each side then trains alone on the same {INDEPENDENT_ROWS:,} rows, from the same start.",
        "Rounding may part the accuracies a little. `tfparity train` trains in full.",
        *(check_view(result.report) for result in results if not result.equivalent),
    )


def _error(error: float | None) -> str:
    if error is None:
        return "-"
    return f"{error:.0e}" if error else "0"


def _verdict(result: Comparison) -> Text:
    if result.equivalent:
        return Text("equivalent", "green")
    return Text("DIFFERENT", "bold red") if result.report.findings else Text("UNCHECKED", "yellow")

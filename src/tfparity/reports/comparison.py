"""The table that `compare` prints."""

from collections.abc import Sequence

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from tfparity.checking.verdict import Stage
from tfparity.pairs.comparison import INDEPENDENT_ROWS, LOCKSTEP_STEPS, Comparison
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
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=0)
    table.add_column("pair", no_wrap=True)
    for heading in [
        "logits",
        "loss",
        "grads",
        "weights",
        "accuracy\nTF1   TF2",
        "ms/step\nTF1   TF2",
    ]:
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("verdict", no_wrap=True)
    for result in results:
        errors = [result.report.largest_errors.get(stage) for stage in ERRORS]
        runs = result.tf1, result.tf2
        table.add_row(
            result.name,
            *("-" if error is None else f"{error:6.0e}" for error in errors),
            " " + " ".join(f"{run.accuracy:.3f}" for run in runs),
            " ".join(f"{run.step_seconds * 1000:5.2f}" for run in runs),
            _verdict(result),
        )
    return Group(
        *(Text(f"Data: {printable(data)}") for data in dict.fromkeys(r.data for r in results)),
        "",
        table,
        "",
        f"The verdict rests on the relative errors, the largest in {LOCKSTEP_STEPS} steps that",
        "each start from a common state. Each side then trains alone, from the same",
        f"weights and on the same {INDEPENDENT_ROWS:,} rows. The accuracy is that on the last",
        "quarter of those. `tfparity train` runs a whole recipe.",
        *(check_view(result.report) for result in results if not result.equivalent),
    )


def _verdict(result: Comparison) -> Text:
    if result.equivalent:
        return Text("equivalent", "green")
    return Text("DIFFERENT", "bold red") if result.report.findings else Text("UNCHECKED", "yellow")

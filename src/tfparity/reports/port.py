"""A port in the terminal: what was guessed, what was proven, and what was written."""

import shlex
from collections import Counter
from collections.abc import Iterator
from copy import replace
from pathlib import Path

from rich.console import Group, RenderableType
from rich.text import Text

from tfparity.reports.check import check_view, text
from tfparity.tasks.porting.folder import MODEL_FILE, SOURCE_FILE
from tfparity.tasks.porting.report import PortReport

FORMS = {"layer": "as layers", "keras.ops": "in keras.ops", "tf.raw_ops": "in tf.raw_ops"}


def port_view(report: PortReport, model: str) -> RenderableType:
    """Each layer agrees, or nothing is written, so the tree of layers is shown only then."""
    layers = [] if report.written else report.layers
    return Group(check_view(replace(report, written=None, layers=layers)), *_lines(report, model))


def _lines(report: PortReport, model: str) -> Iterator[RenderableType]:
    if report.written is None:
        yield Text("Nothing was written: the port could not be proven.", "bold red")
        return
    source, counts = Path(report.written, SOURCE_FILE), Counter(report.blocks.values())
    forms = ", ".join(f"{counts[form]} {words}" for form, words in FORMS.items() if counts[form])
    yield text(f"Wrote {source} and {source.with_name(MODEL_FILE)}. Blocks: {forms}.")
    if report.carried:
        yield text(f"Optimizer: {report.carried}.")
    if report.exported:
        yield text(f"Exported {report.exported}.")
    for name, form in report.blocks.items():
        if name in report.stepped_down or form == "tf.raw_ops":
            why = report.stepped_down.get(name, "Keras has no such op")
            yield text(f"{name} is {FORMS[form]}: {why}")
    if report.arguments:
        defaults = ", ".join(f"{name}={value}" for name, value in report.arguments.items())
        told = f"The file does not hold what training was fed. Check build({defaults}): a guess."
        yield text(told, "bold yellow")
    command = ["tfparity", "check", model, f"{source}:build", *report.flags]
    yield Text("After an edit, check it again with:")
    yield Text(text(f"  {shlex.join(command)}").plain, overflow="ignore", no_wrap=True)

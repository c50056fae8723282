"""A check in the terminal: the layer tree, the stages, the findings and the verdict."""

import os
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from tfparity.checking.report import Finding, Report
from tfparity.checking.verdict import STAGES, Gap, Stage, StepResult
from tfparity.reports.check_tree import layer_tree
from tfparity.reports.check_tree import text as text

MOST_FINDINGS, MOST_NAMES = 10, 6


def check_view(report: Report) -> RenderableType:
    return Trimmed(Group(*_sections(report)))


@dataclass
class Trimmed:
    """Without the spaces that tables pad their lines with, which spoil a log or a paste."""

    inner: RenderableType

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for segments in console.render_lines(self.inner, options, pad=False):
            line = Text.assemble(*((part.text, part.style or "") for part in segments))
            line.rstrip()
            yield line


def _sections(report: Report) -> Iterator[RenderableType]:
    if report.tf1_model:
        yield Text("TF1 model  ", "bold") + text(_relative(report.tf1_model), "not bold")
    if report.guesses:
        yield Text("Inferred", "bold")
        yield from (Padding(text(guess), (0, 0, 0, 2)) for guess in report.guesses)
    if report.layers:
        yield from (Text(), layer_tree(report))
    yield from (Text(), _stages(report), Text())
    for number, finding in enumerate(report.findings[:MOST_FINDINGS], 1):
        yield from (_finding(number, finding), Text())
    for gap in report.gaps[:MOST_FINDINGS]:
        yield from (_gap(gap), Text())
    if report.left_out:
        yield from (Text("Left out", "bold"), *_left_out(report), Text())
    yield _verdict(report)
    if report.written:
        yield _written(report)


def _relative(path: str) -> str:
    return path.removeprefix(f"{Path.cwd()}{os.sep}")


def _stages(report: Report) -> Table:
    table = Table(box=None, pad_edge=False)
    for heading in ("stage", "result", "error", "limit"):
        table.add_column(heading, no_wrap=True)
    table.add_column("covers", overflow="fold")
    first_with: dict[str, Stage] = {}
    for stage in STAGES:
        if reason := report.not_checked.get(stage):
            first = first_with.setdefault(reason, stage)
            reason = reason if first == stage else f"as for {first}"
            table.add_row(stage, Text("not checked", "yellow"), "", "", text(reason))
            continue
        steps = [step for step in report.steps if step.stage == stage]
        worst = max(steps, key=lambda step: step.excess, default=None)
        numbers = [f"{worst.error:.1e}", f"{worst.limit:.1e}"] if worst else ["", ""]
        covers = text(report.checked.get(stage, ""))
        table.add_row(stage, _result(report, stage, worst), *numbers, covers)
    return table


def _result(report: Report, stage: Stage, worst: StepResult | None) -> Text:
    if any(finding.stage == stage for finding in report.findings):
        return Text("differs", "bold red")
    if any(gap.stage == stage for gap in report.gaps):
        return Text("has gaps", "yellow")
    if worst and not worst.passes:
        return Text("affected", "yellow")
    return Text("agrees", "green")


def _finding(number: int, finding: Finding) -> RenderableType:
    title = f"{number}. {finding.stage}" + (f", at {finding.layer}" if finding.layer else "")
    rows = {
        "cause": finding.cause,
        "fix": finding.fix,
        "error": None if finding.error is None else f"{finding.error:.1e} (relative)",
        "port": finding.source and _relative(finding.source),
        "TF1": finding.tf1_op,
        "see": finding.link,
    }
    return _entry(text(title, "bold red"), rows)


def _gap(gap: Gap) -> RenderableType:
    rows = {"what": gap.what, "fix": gap.needs, "waive": shlex.join(["--accept", gap.op])}
    return _entry(text(f"Gap in {gap.stage}, at {gap.op}", "bold yellow"), rows)


def _left_out(report: Report) -> Iterator[RenderableType]:
    by_reason = defaultdict(list)
    for name, reason in report.left_out.items():
        by_reason[reason].append(name)
    for reason, names in by_reason.items():
        more = f" and {len(names) - MOST_NAMES} more (see --json)" * (len(names) > MOST_NAMES)
        yield Padding(text(f"{', '.join(names[:MOST_NAMES])}{more}: {reason}"), (0, 0, 0, 2))


def _entry(title: Text, rows: Mapping[str, str | None]) -> RenderableType:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for label, value in rows.items():
        if value:
            table.add_row(label, text(value, "bold" if label == "fix" else ""))
    return Group(title, Padding(table, (0, 0, 0, 3)))


def _verdict(report: Report) -> Text:
    count = len(report.findings)
    if count:
        listed = ", all listed by --json" if count > MOST_FINDINGS else ""
        verdict = Text(f"Different: {count} finding{'s' * (count > 1)}{listed}.", "bold red")
    elif report.equivalent:
        stages = ", ".join(stage for stage in STAGES if stage in report.checked)
        verdict = Text(f"Equivalent in {stages}.", "bold green")
    elif count := len(report.gaps):
        verdict = Text(f"Not proven: {count} gap{'s' * (count > 1)}.", "bold yellow")
    else:
        verdict = Text("No verdict." if report.written else "Could not check.", "bold yellow")
    left_out = f" Not checked: {', '.join(report.not_checked)}." if report.not_checked else ""
    waived = ", ".join(dict.fromkeys(gap.op for gap in report.accepted))
    return Text.assemble(verdict, left_out, text(f" Accepted untried: {waived}." if waived else ""))


def _written(report: Report) -> Text:
    carried = "No optimizer state was carried over."
    if report.carried:
        carried = f"Optimizer: {report.carried}."
    lines = [f"Wrote {report.written} and read it back. {carried}", report.loading]
    lines += [f"Exported {report.exported}."] if report.exported else []
    return text("\n".join(filter(None, lines)))

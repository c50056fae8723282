"""A check in the terminal: the layer tree, the stages, the findings and the verdict."""

import os
from collections.abc import Iterator
from pathlib import Path

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text
from rich.tree import Tree

from tfparity.checking.report import STAGES, Finding, LayerResult, Report
from tfparity.reports.terminal import printable

MARKS = {
    "agrees": ("✓", "green"),
    "unmatched": ("·", "green"),
    "diverges": ("✗", "bold red"),
    "downstream": ("?", "yellow"),
    "unused": ("·", "dim"),
}


def text(words: object, style: str = "") -> Text:
    return Text(printable(str(words)), style)


def check_view(report: Report) -> RenderableType:
    return Group(*_sections(report))


def _sections(report: Report) -> Iterator[RenderableType]:
    if report.guesses:
        yield Text("Inferred", "bold")
        yield from (Padding(text(guess), (0, 0, 0, 2), expand=False) for guess in report.guesses)
        yield Text()
    yield from (_tree(report), Text(), _stages(report), Text())
    for number, finding in enumerate(report.findings, 1):
        yield from (_finding(number, finding), Text())
    yield _verdict(report)


def _tree(report: Report) -> Tree:
    branches = [
        Tree(
            Text("Layers, with TF1's weights and the error of each output", "bold"),
            guide_style="dim",
        )
    ]
    blamed = {finding.layer: finding.stage for finding in reversed(report.findings)}
    for layer in report.layers:
        branch = branches[min(layer.depth, len(branches) - 1)].add(
            _layer(layer, blamed.get(layer.name))
        )
        branches[layer.depth + 1 :] = [branch]
    return branches[0]


def _layer(layer: LayerResult, stage: str | None) -> Text:
    mark, style = MARKS["diverges" if stage else layer.status]
    line = text(f"{mark} {layer.name}", style) + text(f" {layer.kind}", "dim")
    if layer.error is not None:
        line += text(f"  {layer.error:.1e}", style) + text(f" vs {layer.tf1_op}", "dim")
    if stage:
        line += text(f"  ← {stage}", style)
    for weight in layer.weights:
        name = weight.keras.rpartition(f"{layer.name}/")[2]
        line += text(f"\n    {name} {list(weight.shape)} ← {', '.join(weight.tf1)}", "dim")
        line += text(f" ({weight.transform})" if weight.transform else "", "cyan")
    return line


def _stages(report: Report) -> Table:
    table = Table("stage", "result", "error", "limit", "covers", box=None, pad_edge=False)
    table.columns[-1].overflow = "fold"
    failed = {finding.stage for finding in report.findings}
    for stage in STAGES:
        steps = [step for step in report.steps if step.stage == stage]
        worst = max(steps, key=lambda step: step.error / (step.limit or 1e-300), default=None)
        numbers = [f"{worst.error:.1e}", f"{worst.limit:.1e}"] if worst else ["", ""]
        if stage in report.not_checked:
            reason = report.not_checked[stage]
            first = next(other for other, why in report.not_checked.items() if why == reason)
            reason = reason if first == stage else f"as for {first}"
            table.add_row(stage, Text("not checked", "yellow"), "", "", text(reason))
            continue
        if stage in failed:
            result = Text("differs", "bold red")
        elif worst and not worst.error <= worst.limit:
            result = Text("affected", "yellow")
        else:
            result = Text("agrees", "green")
        table.add_row(stage, result, *numbers, text(report.checked.get(stage, "")))
    return table


def _finding(number: int, finding: Finding) -> RenderableType:
    title = f"{number}. {finding.stage}" + (f", at {finding.layer}" if finding.layer else "")
    source = finding.source and finding.source.removeprefix(f"{Path.cwd()}{os.sep}")
    rows = {
        "cause": finding.cause,
        "fix": finding.fix,
        "error": None if finding.error is None else f"{finding.error:.1e} (relative)",
        "port": source,
        "TF1": finding.tf1_op,
        "see": finding.link,
    }
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim")
    table.add_column(overflow="fold")
    for label, value in rows.items():
        if value:
            table.add_row(label, text(value, "bold" if label == "fix" else ""))
    return Group(text(title, "bold red"), Padding(table, (0, 0, 0, 3), expand=False))


def _verdict(report: Report) -> Text:
    left_out = f" Not checked: {', '.join(report.not_checked)}." if report.not_checked else ""
    if report.findings:
        count = len(report.findings)
        verdict = Text(f"Different: {count} finding{'s' * (count > 1)}.", "bold red")
    elif report.equivalent:
        verdict = Text(
            f"Equivalent in {', '.join(s for s in STAGES if s in report.checked)}.", "bold green"
        )
    else:
        verdict = Text("No verdict." if report.written else "Could not check.", "bold yellow")
    verdict = Text.assemble(verdict, left_out)
    if report.written:
        carried = (
            f" Optimizer: {report.carried}."
            if report.carried
            else " It has no TF1 optimizer state."
        )
        verdict += text(f"\nWrote {report.written} and read it back.{carried}")
    return verdict

"""The layer tree of a check. In a deep model, long runs of uneventful layers become one line."""

from collections.abc import Iterator
from itertools import groupby

from rich.text import Text
from rich.tree import Tree

from tfparity.checking.report import LayerResult, Report
from tfparity.text import printable

MARKS = {
    "agrees": ("✓", "green"),
    "unmatched": ("·", "green"),
    "diverges": ("✗", "bold red"),
    "downstream": ("?", "yellow"),
    "unused": ("·", "dim"),
}
MOST_LAYERS = 40  # that are all shown
CONTEXT = 3  # layers shown at each end, and on each side of a finding


def text(words: object, style: str = "") -> Text:
    return Text(printable(str(words)), style)


def layer_tree(report: Report) -> Tree:
    title = Text("Layers, with the error of each output and TF1's weights", "bold")
    branches = [Tree(title, guide_style="dim")]
    for depth, label in _labels(report):
        depth = min(depth, len(branches) - 1)
        branches[depth + 1 :] = [branches[depth].add(label)]
    return branches[0]


def _labels(report: Report) -> Iterator[tuple[int, Text]]:
    layers = report.layers
    stages = {finding.layer: finding.stage for finding in reversed(report.findings)}
    shown = _worth_showing(layers, {finding.layer for finding in report.findings[:5]})
    for alone, numbers in groupby(range(len(layers)), lambda i: i in shown):
        run = [layers[i] for i in numbers]
        if alone or len(run) < CONTEXT:
            yield from ((layer.depth, _layer(layer, stages.get(layer.name))) for layer in run)
        else:
            yield min(layer.depth for layer in run), _summary(run)


def _worth_showing(layers: list[LayerResult], blamed: set[str | None]) -> set[int]:
    if len(layers) <= MOST_LAYERS:
        return set(range(len(layers)))
    centres = [-1, len(layers), *(i for i, layer in enumerate(layers) if layer.name in blamed)]
    shown = {centre + step for centre in centres for step in range(-CONTEXT, CONTEXT + 1)}
    first_with: dict[str, int] = {}  # each transform is shown once
    for i, layer in enumerate(layers):
        for weight in layer.weights:
            first_with.setdefault(weight.transform, i)
    return shown | set(first_with.values())


def _summary(run: list[LayerResult]) -> Text:
    differs = any(layer.status in ("diverges", "downstream") for layer in run)
    mark, style = MARKS["downstream" if differs else "agrees"]
    line = text(f"{mark} {len(run)} layers, {run[0].name} to {run[-1].name}", style)
    errors = [layer.error for layer in run if layer.error is not None]
    if errors and not differs:
        line += text(f"  at most {max(errors):.1e}", style)
    weights = sum(len(layer.weights) for layer in run)
    return line + text(f"\n    {weights} weights paired; --json lists them all", "dim")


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
        if weight.transform:
            line += text(f"\n      {weight.transform}", "cyan")
    return line

"""A TF1 model in the terminal."""

from collections.abc import Iterator, Mapping
from typing import Any

from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from tfparity.reports.check import text
from tfparity.tf1.summary import Summary


def inspect_view(summary: Summary) -> RenderableType:
    return Group(*_sections(summary))


def _table(headers: list[str], rows: list[list[Any]]) -> Iterator[RenderableType]:
    if rows:
        table = Table(*(Column(name, overflow="fold") for name in headers), box=None, pad_edge=False)
        for first, *rest in rows:
            table.add_row(text(first, "cyan"), *map(text, rest))
        yield from (Text(), table)


def _settings(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in settings.items())


def _sections(summary: Summary) -> Iterator[RenderableType]:
    version = f" from TensorFlow {summary.tensorflow}" if summary.tensorflow else ""
    yield text(f"A {summary.kind}{version}, with {summary.parameters:,} parameters", "bold")
    roles = {
        "input": summary.inputs,
        "labels": summary.labels,
        "mode": summary.modes,
        "likely output": summary.outputs,
    }
    tensors = [
        [role, t.name, f"{t.dtype} {'(any shape)' if t.shape is None else t.shape}", t.note]
        for role, found in roles.items()
        for t in found
    ]
    tensors += [["loss", loss, "", ""] for loss in summary.losses]
    yield from _table(["role", "tensor", "type", "note"], tensors)
    layers = [
        [
            layer.name,
            layer.kind,
            "\n".join(f"{n.rpartition('/')[2]} {shape}" for n, shape in layer.weights.items()),
            _settings(layer.settings),
        ]
        for layer in summary.layers
    ]
    yield from _table(["layer", "kind", "weights", "settings"], layers)
    if not summary.layers:
        yield from _table(["variable", "shape"], [list(row) for row in summary.variables.items()])
    optimizers = [
        [o.name, _settings(o.settings), ", ".join(o.slots) or "none", f"{o.steps} ({o.steps_basis})"]
        for o in summary.optimizers
    ]
    yield from _table(["optimizer", "settings", "slots", "steps taken"], optimizers)
    averages = [list(row) for row in summary.moving_averages.items()]
    yield from _table(["averaged variable", "moving-average shadow (--ema)"], averages)
    yield from _table(["never run"], [[reason] for reason in summary.refused])

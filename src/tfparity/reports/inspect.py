"""A TF1 model in the terminal."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from tfparity.reports.check import text
from tfparity.tasks.inspect import OptimizerInfo, Summary
from tfparity.tasks.layers import LayerInfo


def inspect_view(summary: Summary) -> RenderableType:
    return Group(*_sections(summary))


def _sections(summary: Summary) -> Iterator[RenderableType]:
    version = f" from TensorFlow {summary.tensorflow}" if summary.tensorflow else ""
    yield text(f"A {summary.kind}{version}, with {summary.parameters:,} parameters", "bold")
    if summary.path:
        yield text(summary.path, "dim")
    yield from _table(["role", "tensor", "type", "note"], _tensor_rows(summary))
    yield from _table(["layer", "kind", "weights", "settings"], map(_layer_row, summary.layers))
    listed = summary.other_weights if summary.layers else summary.variables
    yield from _table(
        ["variable in no layer above" if summary.layers else "variable", "shape"],
        ([name, summary.variables[name]] for name in listed),
    )
    yield from _table(
        ["optimizer", "settings", "slots", "steps taken"], map(_optimizer_row, summary.optimizers)
    )
    yield from _table(
        ["averaged variable", "moving-average shadow (--ema)"], summary.moving_averages.items()
    )
    yield from _table(["missing from the checkpoint"], ([name] for name in summary.missing))
    yield from _table(["never run"], ([reason] for reason in summary.refused))


def _table(headers: list[str], rows: Iterable[Sequence[Any]]) -> Iterator[RenderableType]:
    table = Table(*(Column(name, overflow="fold") for name in headers), box=None, pad_edge=False)
    for first, *rest in rows:
        table.add_row(text(first, "cyan"), *map(text, rest))
    if table.row_count:
        yield from (Text(), table)


def _tensor_rows(summary: Summary) -> Iterator[list[str]]:
    roles = {
        "input": summary.inputs,
        "labels": summary.labels,
        "mode": summary.modes,
        "likely output": summary.outputs,
    }
    for role, tensors in roles.items():
        for tensor in tensors:
            shape = "(any shape)" if tensor.shape is None else tensor.shape
            yield [role, tensor.name, f"{tensor.dtype} {shape}", tensor.note]
    yield from (["loss", loss] for loss in summary.losses)


def _layer_row(layer: LayerInfo) -> list[str]:
    weights = [f"{name.rpartition('/')[2]} {shape}" for name, shape in layer.weights.items()]
    return [layer.name, layer.kind, "\n".join(weights), _settings(layer.settings)]


def _optimizer_row(optimizer: OptimizerInfo) -> list[str]:
    slots, steps = ", ".join(optimizer.slots), f"{optimizer.steps} ({optimizer.steps_basis})"
    return [optimizer.name, _settings(optimizer.settings), slots or "none", steps]


def _settings(settings: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in settings.items()
    )

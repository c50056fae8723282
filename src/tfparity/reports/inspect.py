"""A TF1 model in the terminal."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from textwrap import TextWrapper
from typing import Any

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.table import Column, Table
from rich.text import Text

from tfparity.reports.blocks import block_rows
from tfparity.reports.check_tree import text
from tfparity.tasks.inspect import OptimizerInfo, Summary
from tfparity.text import printable

MOST_OTHERS = 4
WIDEST_NAME = 30  # that the lines are aligned after


def inspect_view(summary: Summary) -> RenderableType:
    return Group(*_sections(summary))


def _sections(summary: Summary) -> Iterator[RenderableType]:
    version = f" from TensorFlow {summary.tensorflow}" if summary.tensorflow else ""
    yield text(f"A {summary.kind}{version}, with {summary.parameters:,} parameters", "bold")
    if summary.path:
        yield text(summary.path, "dim")
    yield from _table(["role", "tensor", "type", "note"], _tensor_rows(summary))
    for heading, wanted in (("blocks", False), ("blocks that only training runs", True)):
        blocks = [block for block in summary.blocks if block.only_in_training == wanted]
        yield _Listing(heading, list(block_rows(blocks, summary.blocks)))
    yield _Listing("training", [("", line) for line in summary.training])
    yield from _table(
        ["optimizer", "settings now", "slots", "steps taken"],
        map(_optimizer_row, summary.optimizers),
    )
    shown = {n for b in summary.blocks for weight in b.weights.values() for n in weight.variables}
    listed = summary.other_weights if summary.layers else summary.variables
    yield from _table(
        ["variable in no block above" if summary.layers else "variable", "shape"],
        ([name, summary.variables[name]] for name in listed if name not in shown),
    )
    yield from _table(
        ["averaged variable", "moving-average shadow (--ema)"], summary.moving_averages.items()
    )
    yield from _table(["missing from the checkpoint"], ([name] for name in summary.missing))
    yield from _table(["never run"], ([reason] for reason in summary.refused))
    yield _Listing("notes", [("", note) for note in summary.notes])


def _table(headers: list[str], rows: Iterable[Sequence[Any]]) -> Iterator[RenderableType]:
    table = Table(*(Column(name, overflow="fold") for name in headers), box=None, pad_edge=False)
    for first, *rest in rows:
        table.add_row(text(first, "cyan"), *map(text, rest))
    if table.row_count:
        yield from (Text(), table)


@dataclass
class _Listing:
    """Lines after their names. In a table, one long name would squeeze all the lines."""

    heading: str
    rows: list[tuple[str, str]]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        if self.rows:
            yield from (Text(), text(self.heading, "bold"))
        widths = [len(name) + 2 for name, _ in self.rows if 0 < len(name) <= WIDEST_NAME]
        indent = min(
            max(widths, default=4 * any(name for name, _ in self.rows)), options.max_width // 3
        )
        for name, line in self.rows:
            whole = text(name, "cyan") if name else Text()
            start = f"{whole.plain}  ".ljust(indent) if name else " " * indent
            room = options.max_width - max(map(len, line.split()), default=0)
            later = " " * min(indent + 4 + len(line) - len(line.lstrip()), max(room, 4))
            wrapper = TextWrapper(options.max_width, subsequent_indent=later)
            wrapper.break_on_hyphens = wrapper.break_long_words = False
            for part in wrapper.wrap(start + printable(line)):
                shown = Text(part)
                shown.stylize("cyan", 0, len(whole))
                whole = Text()
                yield shown


def _tensor_rows(summary: Summary) -> Iterator[list[str]]:
    roles = {
        "input": summary.inputs,
        "labels": summary.labels,
        "mode": summary.modes,
        "output": [each for each in summary.outputs if each.name in summary.results],
        "other likely output": [
            each for each in summary.outputs if each.name not in summary.results
        ][:MOST_OTHERS],
    }
    for role, tensors in roles.items():
        for tensor in tensors:
            shape = "(any shape)" if tensor.shape is None else tensor.shape
            yield [role, tensor.name, f"{tensor.dtype} {shape}", tensor.note]
    yield from (["loss", loss] for loss in summary.losses)


def _optimizer_row(optimizer: OptimizerInfo) -> list[str]:
    slots, steps = ", ".join(optimizer.slots), f"{optimizer.steps} ({optimizer.steps_basis})"
    return [optimizer.name, _settings(optimizer.settings), slots or "none", steps]


def _settings(settings: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in settings.items()
    )

"""Runs and their data, for the terminal."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from rich.console import Group, RenderableType
from rich.segment import Segment, Segments
from rich.table import Table
from rich.text import Text

from tfparity.data.loaded import Data
from tfparity.data.schema import ImageSchema, NumberColumn
from tfparity.data.wording import listed
from tfparity.text import printable

if TYPE_CHECKING:
    from tfparity.runs.prediction import Predictions
    from tfparity.runs.scoring import Evaluation
    from tfparity.runs.training import Training

MOST_LINES = 40  # of columns or classes; the run's files have them all
MOST_ALTERNATIVES = 2


def table(header: Sequence[str], rows: Iterable[Sequence[str]], right: Sequence[str] = ()) -> Table:
    result = Table(box=None, pad_edge=False)
    for name in header:
        result.add_column(name, justify="right" if name in right else "left", overflow="fold")
    for row in rows:
        result.add_row(*(Text(printable(cell)) for cell in row))
    return result


def lines(*texts: str) -> Segments:
    """Unwrapped, so that a path can be copied, and far quicker than a table for many rows."""
    return Segments([Segment("".join(printable(text) + "\n" for text in texts))])


def _first(rows: list[list[str]]) -> list[list[str]]:
    more = [[f"and {len(rows) - MOST_LINES:,} more"]] if len(rows) > MOST_LINES else []
    return rows[:MOST_LINES] + more


def _scaling(column: NumberColumn) -> str:
    centred = "centred and " if column.centre else ""
    return f"mean {column.mean:.6g}, {centred}divided by {column.divisor:.6g}"


def data_view(data: Data) -> RenderableType:
    schema = data.schema
    head = [
        f"Data: {data.description}",
        f"{len(schema.classes):,} classes: {listed(schema.classes)}",
    ]
    if isinstance(schema, ImageSchema):
        height, width, channels = schema.shape
        return lines(*head, f"Images: {height}x{width}, {'grey' if channels == 1 else 'colour'}")
    rows = [[c.name, "number", _scaling(c)] for c in schema.numbers]
    rows += [[c.name, "category", listed(c.vocabulary, 8)] for c in schema.categories]
    return Group(
        lines(*head), table(["column", "kind", "learnt from the training rows"], _first(rows))
    )


def epoch_view(record: dict[str, Any]) -> RenderableType:
    text = (
        f"epoch {record['epoch']:>2}  loss {record['loss']:.4f}  accuracy {record['accuracy']:.4f}"
    )
    if "validation_loss" in record:
        text += (
            f"  validation loss {record['validation_loss']:.4f}"
            f"  accuracy {record['validation_accuracy']:.4f}"
        )
    return lines(text)


def _verdict(result: Evaluation) -> str:
    return (
        f"{result.name} ({result.api}): test accuracy {result.test_accuracy:.4f}, "
        f"loss {result.test_loss:.4f}, on {result.test_rows:,} examples"
    )


def training_view(result: Training, folder: str) -> RenderableType:
    text = (
        f"{'Stopped early after' if result.stopped_early else 'Trained for'} {result.steps:,} steps"
    )
    if result.reported_epoch != result.epochs:
        text += f"; the weights are those of epoch {result.reported_epoch}, the best in validation"
    return lines(text, _verdict(result), f"The run, its history and its plots are in {folder}")


def evaluation_view(result: Evaluation) -> RenderableType:
    rows = [
        [each["name"], f"{each['rows']:,}", f"{each['correct'] / each['rows']:.4f}"]
        for each in result.classes
        if each["rows"]
    ]
    by_class = table(
        ["class", "examples", "accuracy"], _first(rows), right=["examples", "accuracy"]
    )
    return Group(lines(f"Data: {result.data}"), by_class, lines(_verdict(result)))


def predictions_view(result: Predictions) -> RenderableType:
    """One line for each source: its class, and the runners-up."""
    names = [name.replace("\n", " ") for name in result.classes]
    width, name_width = max(map(len, result.sources)), max(map(len, names))
    ranks = (-result.probabilities).argsort(axis=1, kind="stable")[:, : 1 + MOST_ALTERNATIVES]
    texts = []
    for source, chances, (best, *rest) in zip(
        result.sources, result.probabilities, ranks.tolist(), strict=True
    ):
        others = ", ".join(f"{names[place]} {chances[place]:.4f}" for place in rest)
        texts.append(
            f"{source:{width}}  {names[best]:{name_width}}  {chances[best]:.4f}  ({others})"
        )
    return lines(*texts)

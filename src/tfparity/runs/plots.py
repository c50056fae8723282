"""The four pictures of a run. Fixed layouts and few axes keep them quick to draw."""

import math
import warnings
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tfparity.data.examples import Array, Examples, scaled
from tfparity.data.loaded import Data
from tfparity.data.pixels import fitted
from tfparity.data.schema import TableSchema
from tfparity.data.wording import shortened
from tfparity.text import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RIGHT, WRONG = "#1f6fb4", "#d1351b"
GRID_COLUMNS, GRID_ROWS = 6, 4
TILE, GAP, CAPTION = 112, 20, 44  # pixels
MOST_CONFUSED = 20  # classes in the confusion matrix
MOST_TABLE_COLUMNS, TABLE_ROWS = 10, 12
STYLE = {"text.parse_math": False, "font.size": 9, "figure.dpi": 100}


def draw_plots(
    data: Data, probabilities: Array, history: list[dict[str, Any]], reported_epoch: int
) -> Iterator[Figure]:
    """Samples, curves, predictions and confusion. Save each before asking for the next."""
    import matplotlib.style

    classes = [caption(name) for name in data.schema.classes]
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        rows = _some_of_each(data.train.labels, GRID_COLUMNS * GRID_ROWS)
        if isinstance(data.schema, TableSchema):
            yield table_samples(data.train.take(rows[:TABLE_ROWS]), data.schema)
        else:
            names = [classes[label] for label in data.train.labels[rows]]
            yield grid("Training samples", data.train.take(rows), names, ["black"] * len(rows))
        yield curves(history, reported_epoch)
        if isinstance(data.schema, TableSchema):
            yield confidence(probabilities, data.test.labels)
        else:
            yield image_predictions(data.test, probabilities, classes)
        yield confusion(data.test.labels, probabilities.argmax(axis=1), classes)


def caption(text: str, length: int = 14) -> str:
    return shortened(printable(text).replace("\n", " "), length)


def _figure(width: float, height: float, title: str) -> Figure:
    from matplotlib.figure import Figure

    figure = Figure((width, height))
    figure.suptitle(title, y=1 - 0.1 / height, fontsize=12)
    return figure


def _some_of_each(labels: Array, count: int) -> Array:
    """Rows that take the classes in turn."""
    present = np.unique(labels)[:count]
    firsts = [np.flatnonzero(labels == label)[:count] for label in present]
    return np.array([r[turn] for turn in range(count) for r in firsts if turn < len(r)][:count])


def grid(title: str, examples: Examples, texts: Sequence[str], colours: Sequence[str]) -> Figure:
    images = np.asarray(scaled(examples.inputs))
    lines, top = math.ceil(len(images) / GRID_COLUMNS), 44
    width, height = GRID_COLUMNS * (TILE + GAP) + GAP, lines * (TILE + CAPTION) + top
    figure = _figure(width / 100, height / 100, title)
    canvas = np.ones((height, width, 3), np.float32)
    for place, (image, text, colour) in enumerate(zip(images, texts, colours, strict=True)):
        tile = _tile(image)
        line, column = divmod(place, GRID_COLUMNS)
        middle, bottom = (
            GAP + column * (TILE + GAP) + TILE // 2,
            top + line * (TILE + CAPTION) + TILE,
        )
        left = middle - tile.shape[1] // 2
        canvas[bottom - tile.shape[0] : bottom, left : left + tile.shape[1]] = tile
        figure.text(
            middle / width, 1 - (bottom + 4) / height, text, c=colour, ha="center", va="top"
        )
    figure.figimage((canvas.clip(0, 1) * 255).astype(np.uint8), zorder=-1)
    return figure


def _tile(image: Array) -> Array:
    """Enlarged by whole pixels, or reduced, to fit a tile."""
    height, width, _ = image.shape
    if (zoom := TILE / max(height, width)) >= 1:
        return image.repeat(int(zoom), 0).repeat(int(zoom), 1)
    return fitted(image, (max(1, int(height * zoom)), max(1, int(width * zoom)), 3))


def image_predictions(test: Examples, probabilities: Array, classes: list[str]) -> Figure:
    rows = _some_of_each(test.labels, GRID_COLUMNS * GRID_ROWS)
    texts, colours = [], []
    for label, chances in zip(test.labels[rows], probabilities[rows], strict=True):
        right = chances.argmax() == label
        text = f"{caption(classes[chances.argmax()], 12)} ({chances.max():.0%})"
        texts.append(text if right else f"{text}\ntrue: {classes[label]}")
        colours.append(RIGHT if right else WRONG)
    return grid("Predictions on test images", test.take(rows), texts, colours)


def table_samples(examples: Examples, schema: TableSchema) -> Figure:
    def text(value: object) -> str:
        if isinstance(value, float):
            return "?" if math.isnan(value) else f"{value:g}"
        return caption(str(value), 20) or "?"

    assert isinstance(examples.inputs, dict)
    shown = schema.columns[:MOST_TABLE_COLUMNS]
    columns = [[schema.label, *(schema.classes[label] for label in examples.labels)]]
    columns += [[column.name, *examples.inputs[column.key].tolist()] for column in shown]
    cells = [[text(value) for value in column] for column in columns]
    widths = [max(map(len, column)) for column in cells]
    lines = [
        "  ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True))
        for row in zip(*cells, strict=True)
    ]
    more = len(schema.columns) - len(shown)
    title = "Training samples" + (f" ({more:,} more columns are not shown)" if more else "")
    height = 0.8 + 0.21 * len(lines)
    figure = _figure(max(5, 0.5 + 0.08 * len(lines[0])), height, title)
    for place, line in enumerate(lines):
        weight = "normal" if place else "bold"
        y = 1 - (0.7 + 0.21 * place) / height
        figure.text(0.5, y, line, family="monospace", weight=weight, ha="center")
    return figure


def curves(history: list[dict[str, Any]], reported_epoch: int) -> Figure:
    figure = _figure(9, 3.8, "Training curves")
    epochs = [record["epoch"] for record in history]
    layout = {"left": 0.08, "right": 0.98, "bottom": 0.13, "wspace": 0.22}
    for axes, measure in zip(
        figure.subplots(1, 2, gridspec_kw=layout), ["loss", "accuracy"], strict=True
    ):
        for key, label in [(measure, "training"), (f"validation_{measure}", "validation")]:
            if key in history[0]:
                axes.plot(epochs, [record[key] for record in history], ".-", label=label)
        if reported_epoch != epochs[-1]:
            axes.axvline(reported_epoch, color="grey", linestyle=":", label="reported weights")
        axes.set(xlabel="epoch", ylabel=measure)
        axes.locator_params("x", integer=True, min_n_ticks=1)
        axes.legend()
    return figure


def confidence(probabilities: Array, labels: Array) -> Figure:
    figure = _figure(6.4, 4, "Predictions on test rows")
    axes = figure.subplots(gridspec_kw={"bottom": 0.13})
    right, chances = probabilities.argmax(axis=1) == labels, probabilities.max(axis=1)
    lowest = 1 / probabilities.shape[1]
    axes.hist(
        [chances[kind].clip(lowest, 1).astype(float) for kind in (right, ~right)],
        bins=10, range=(lowest, 1),        color=[RIGHT, WRONG], label=["right", "wrong"],
    )  # fmt: skip
    axes.set(xlabel="probability given to the predicted class", ylabel="rows")
    axes.locator_params("y", integer=True)
    axes.legend()
    return figure


def confusion(labels: Array, predicted: Array, classes: list[str]) -> Figure:
    wrong = labels != predicted
    errors = np.bincount(np.append(labels[wrong], predicted[wrong]), minlength=len(classes))
    shown = np.sort(np.argsort(-errors, kind="stable")[:MOST_CONFUSED])
    counts = np.array([
        np.bincount(predicted[labels == label], minlength=len(classes))[shown] for label in shown
    ])  # fmt: skip
    shares = counts / np.bincount(labels, minlength=len(classes))[shown, None].clip(1)
    title = "Confusion on the test data"
    if len(shown) < len(classes):
        title += f": the {len(shown)} most confused of {len(classes):,} classes"
    names = [classes[place] for place in shown]
    side, margin = max(3, 0.45 * len(shown)), 0.6 + 0.075 * max(map(len, names))
    width, height = side + margin + 0.3, side + margin + 0.5
    figure = _figure(width, height, title)
    axes = figure.add_axes((margin / width, margin / height, side / width, side / height))
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    axes.set_xticks(range(len(names)), names, rotation=90 if max(map(len, names)) > 3 else 0)
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="predicted", ylabel="true")
    for row, column in zip(*np.nonzero(counts), strict=True):
        colour = "white" if shares[row, column] > 0.55 else "black"
        axes.text(column, row, str(counts[row, column]), c=colour, ha="center", va="center")
    return figure

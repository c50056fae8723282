"""Draw a check's errors against the noise floor, by layer and by step."""

import math
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

from tfparity.checking.report import Report
from tfparity.checking.verdict import STAGES
from tfparity.text import printable

LOWEST, HIGHEST = 1e-10, 1e2  # an exact match and another shape are drawn at the edges
AGREES, DIFFERS, FLOOR = "#1b7f5c", "#c62828", "#b9c2cc"
MOST_NAMES = 45


def plot_errors(report: Report, path: Path) -> None:
    stages = [stage for stage in STAGES if any(step.stage == stage for step in report.steps)]
    with mpl.rc_context(
        {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
    ):
        figure = Figure(figsize=(11, 7.5), layout="constrained")
        grid = figure.add_gridspec(2, 1, height_ratios=[3, 2])
        top, bottom = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
        _by_layer(top.subplots(), report)
        panels = bottom.subplots(1, max(len(stages), 1), sharey=True, squeeze=False)[0]
        for panel, stage in zip(panels, stages, strict=False):
            _by_step(panel, report, stage)
        _scale(panels[0])
        bottom.suptitle("By step: the tensor nearest to its limit (dashed)")
        figure.savefig(path, dpi=130)


def _clip(value: float | None) -> float:
    return HIGHEST if value is None or math.isnan(value) else min(max(value, LOWEST), HIGHEST)


def _scale(axes: Any) -> None:
    axes.set(yscale="log", ylim=(LOWEST / 2, HIGHEST * 2), ylabel="relative error")
    powers = range(-10, 3, 2)
    axes.set_yticks([10.0**p for p in powers], ["≤1e-10", *(f"1e{p}" for p in powers[1:])])
    axes.minorticks_off()


def _by_layer(axes: Any, report: Report) -> None:
    layers = [
        x for x in report.layers if x.error is not None or x.status in ("diverges", "downstream")
    ]
    places = range(len(layers))
    floors = [_clip(layer.floor or 0) for layer in layers]
    axes.bar(places, floors, 1.0, color=FLOOR, label="noise floor")
    for label, colour, wanted in [("agrees", AGREES, True), ("differs", DIFFERS, False)]:
        chosen = [i for i in places if (layers[i].status == "agrees") == wanted]
        axes.scatter(
            chosen, [_clip(layers[i].error) for i in chosen], color=colour, label=label, zorder=3
        )
    for i in (i for i in places if layers[i].status == "diverges"):
        axes.axvline(i, color=DIFFERS, linestyle=":", label="first to diverge")
    every = len(layers) // MOST_NAMES + 1
    shown = [i for i in places if i % every == 0 or layers[i].status == "diverges"]
    axes.set_xticks(
        shown, [printable(layers[i].name)[-28:] for i in shown], rotation=45, ha="right"
    )
    axes.set_title("By layer: each output against TF1's, in inference")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    _scale(axes)


def _by_step(axes: Any, report: Report, stage: str) -> None:
    steps = [step for step in report.steps if step.stage == stage]
    numbers = [step.step for step in steps]
    axes.bar(numbers, [_clip(step.floor) for step in steps], 1.0, color=FLOOR)
    axes.plot(
        numbers, [_clip(step.limit) for step in steps], "--", color="#555", drawstyle="steps-mid"
    )
    colours = [AGREES if step.passes else DIFFERS for step in steps]
    axes.scatter(numbers, [_clip(step.error) for step in steps], color=colours, zorder=3)
    axes.set(title=stage, xlabel="step")
    axes.locator_params(axis="x", integer=True)

"""Put a pair through the same check as a user's model, then train each side on its own."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tfparity.data.examples import Examples, scaled
from tfparity.data.loaded import Data
from tfparity.data.loading import comparison_data
from tfparity.data.options import DataOptions, as_options
from tfparity.data.wording import Note
from tfparity.pairs.catalogue import PAIRS, Pair, find_pair
from tfparity.pairs.opening import open_side
from tfparity.pairs.side import Side
from tfparity.training.order import epoch_order

if TYPE_CHECKING:
    from tfparity.checking.report import Report

LOCKSTEP_STEPS = 8
# Rounding grows with each step. Much later than this, two right programs score differently.
INDEPENDENT_ROWS = 3200


@dataclass(frozen=True)
class Run:
    """One side trained alone, from the same weights and on the same batches as the other."""

    accuracy: float  # in training mode, since batch norm's statistics take far longer to settle
    step_seconds: float  # without tracing and compiling


@dataclass(frozen=True)
class Comparison:
    name: str
    data: str
    report: Report
    tf1: Run
    tf2: Run

    @property
    def equivalent(self) -> bool:
        return bool(self.report.equivalent)


def compare(
    names: Sequence[str] = (),
    *,
    data: DataOptions | str | Path | None = None,
    seed: int = 0,
    note: Note = lambda _: None,
) -> list[Comparison]:
    """Train the named pairs in TF1 and TF2 in lockstep, and judge every step.

    Without `names`, it takes every pair that suits the data. Without `data`, it uses the sample in
    the package. `note` is told of progress, and of how the data was read.
    """
    options = as_options(data)
    pairs = [find_pair(name) for name in dict.fromkeys(names)] or _pairs_for(options)
    by_kind = {pair.table: pair for pair in pairs}
    loaded = {kind: comparison_data(pair, options, seed, note) for kind, pair in by_kind.items()}
    return [_compare(pair, loaded[pair.table], seed) for pair in pairs]


def _pairs_for(options: DataOptions) -> list[Pair]:
    table = bool(options.label) or Path(options.data or "").suffix.lower() in (".csv", ".tsv")
    return [pair for pair in PAIRS.values() if options.data is None or pair.table == table]


def _compare(pair: Pair, data: Data, seed: int) -> Comparison:
    from tfparity.pairs.session_side import SessionSide
    from tfparity.tasks.check import check

    batch_size = min(pair.batch_size, len(data.train))
    rows = epoch_order(len(data.train), seed, 0)[: LOCKSTEP_STEPS * batch_size]
    examples = data.train.take(rows)
    original = pair.tf1(**data.arguments, seed=seed)
    report = check(
        SessionSide(original).session,
        pair.tf2(**data.arguments, seed=seed),
        inputs=original.inputs,
        labels=original.labels,
        output=original.logits,
        loss=original.loss,
        train_feed=original.training_feed,
        data=(scaled(examples.inputs), examples.labels),
        batch_size=batch_size,
        steps=LOCKSTEP_STEPS,
    )
    sides = [open_side(pair, api, data.arguments, seed) for api in ("tf1", "tf2")]
    sides[1].restore(sides[0].state())
    tf1, tf2 = (_run_alone(side, data.train, batch_size, seed) for side in sides)
    return Comparison(pair.name, data.description, report, tf1, tf2)


def _run_alone(side: Side, examples: Examples, batch_size: int, seed: int) -> Run:
    steps = max(INDEPENDENT_ROWS // batch_size, 4)
    epochs = range(math.ceil(steps * batch_size / len(examples)))
    order = np.concatenate([epoch_order(len(examples), seed, epoch) for epoch in epochs])
    first, middle, last, _ = np.split(order, np.array([1, steps * 3 // 4, steps]) * batch_size)
    side.train(examples, first, batch_size)  # compiles
    started = time.perf_counter()
    side.train(examples, middle, batch_size)
    accuracy = side.train(examples, last, batch_size).accuracy
    return Run(accuracy, (time.perf_counter() - started) / (steps - 1))

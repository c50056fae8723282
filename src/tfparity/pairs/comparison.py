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
from tfparity.pairs.side import Side
from tfparity.training.order import epoch_order

if TYPE_CHECKING:
    from tfparity.checking.report import Report

LOCKSTEP_STEPS = 8
LOCKSTEP_ROWS = 8  # in a batch; more would cost time, and hide batch norm's n / (n - 1)
# Rounding grows with each step. Much later than this, two right programs score differently.
INDEPENDENT_ROWS = 3072
PARTS = 4  # of those rows; the accuracy is that of the last


@dataclass(frozen=True)
class Run:
    """One side trained alone, from the same weights and on the same batches as the other."""

    accuracy: float  # in training mode, since batch norm's statistics take far longer to settle
    step_seconds: float  # the best of a run too short to repay compiling, so no benchmark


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
    from tfparity.pairs.keras_side import KerasSide
    from tfparity.pairs.session_side import SessionSide
    from tfparity.tasks.check import check

    original, port = pair.tf1(**data.arguments, seed=seed), pair.tf2(**data.arguments, seed=seed)
    old = SessionSide(original)
    rows = epoch_order(len(data.train), seed, 0)[: LOCKSTEP_STEPS * LOCKSTEP_ROWS]
    examples = data.train.take(rows)
    report = check(
        old.session,
        port,
        inputs=original.inputs,
        labels=original.labels,
        output=original.logits,
        loss=original.loss,
        train_feed=original.training_feed,
        data=(scaled(examples.inputs), examples.labels),
        batch_size=min(LOCKSTEP_ROWS, len(examples)),
        steps=LOCKSTEP_STEPS,
    )
    new = KerasSide(port, repeatable=False)  # a repeatable trainer compiles, however short the run
    new.restore(old.state())
    batch_size = min(pair.batch_size, len(data.train))
    tf1, tf2 = (_run_alone(side, data.train, batch_size, seed) for side in (old, new))
    return Comparison(pair.name, data.description, report, tf1, tf2)


def _run_alone(side: Side, examples: Examples, batch_size: int, seed: int) -> Run:
    steps = max(INDEPENDENT_ROWS // batch_size // PARTS, 1)  # in each part
    rows = PARTS * steps * batch_size
    epochs = range(math.ceil(rows / len(examples)))
    order = np.concatenate([epoch_order(len(examples), seed, epoch) for epoch in epochs])
    seconds = []
    for part in np.split(order[:rows], PARTS):
        started = time.perf_counter()
        scores = side.train(examples, part, batch_size)
        seconds.append(time.perf_counter() - started)
    return Run(scores.accuracy, min(seconds) / steps)

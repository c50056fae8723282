"""Run a trial in one mode: on both sides to compare them, or on one to hear its taps."""

from collections.abc import Callable, Container
from copy import replace
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from tfparity.checking.ledger.sides import Side, old_side, port_side
from tfparity.checking.rig import Rig
from tfparity.checking.samples.batches import Batch, Sizes
from tfparity.checking.trials.inference import Judge
from tfparity.checking.verdict import Compared, Stage
from tfparity.graph.runner import State
from tfparity.graph.taps import Heard
from tfparity.ports.tracing import Trace


class Trial(NamedTuple):
    batch: Batch
    state: State
    sizes: Sizes | None = None  # if they are not the usual ones
    step: int | None = None  # the count of training steps, if it matters


def special(trial: Trial, text: str) -> Trial:
    return trial._replace(batch=replace(trial.batch, special=text))


class Comparer(Protocol):
    """`Judge` in inference, and `Lockstep` in training."""

    @property
    def rig(self) -> Rig: ...
    @property
    def trace(self) -> Trace: ...
    def compare(self, batch: Batch, state: State, step: int | None = None) -> Compared | None: ...
    def run_port(self, batch: Batch, state: State) -> object: ...
    def resized(self, rig: Rig) -> Comparer: ...


@dataclass(eq=False)
class Bench:
    comparer: Comparer
    training: bool
    ends: Callable[[Any], tuple[list[str], list[str]]]  # of a comparer: TF1's, and the port's

    def __post_init__(self) -> None:
        self.rig = self.comparer.rig
        self.stage: Stage = "loss" if self.training else "forward"
        self._resized: dict[tuple[Sizes | None, int | None], Bench] = {}

    @cached_property
    def old(self) -> Side:
        return old_side(self.rig, self.ends(self.comparer)[0], training=self.training)

    @cached_property
    def port(self) -> Side:
        ends = self.ends(self.comparer)[1]
        return port_side(self.rig, self.comparer.trace, ends, training=self.training)

    def sized(self, sizes: Sizes | None, rows: int | None) -> Rig:
        """A rig that makes such batches. The user's data has only its own sizes."""
        rig, generator = self.rig, self.rig.setup.generator
        if sizes is not None:
            rig = rig.using(generator=replace(generator, sizes=sizes), data=None)
        return rig.using(rows=rows) if rows else rig

    def for_trial(self, trial: Trial) -> Bench:
        """The port is traced anew for other sizes."""
        rows: int | None = len(trial.batch.inputs[0])
        if self.rig.setup.any_rows or rows == self._usual_rows:
            rows = None
        if trial.sizes is None and rows is None:
            return self
        self.hear_old(
            trial._replace(step=None), ()
        )  # a size that TF1 refuses is not the port's fault
        if (trial.sizes, rows) not in self._resized:
            bench = replace(self, comparer=self.comparer.resized(self.sized(trial.sizes, rows)))
            bench.old = self.old
            self._resized[trial.sizes, rows] = bench
        return self._resized[trial.sizes, rows]

    @cached_property
    def _usual_rows(self) -> int:
        return len(self.rig.batch(0).inputs[0])

    def hear_old(self, trial: Trial, wanted: Container[int]) -> Heard:
        with self.old.taps.listening(wanted) as heard:
            if trial.step is None:
                self.rig.run_old(self.old.ends, trial.batch, trial.state, training=self.training)
            else:
                self.comparer.compare(trial.batch, trial.state, trial.step)
        return heard

    def hear_port(self, trial: Trial, wanted: Container[int]) -> Heard:
        with self.port.taps.listening(wanted) as heard:
            if trial.step is None:
                self.comparer.run_port(trial.batch, trial.state)
            else:
                self.comparer.compare(trial.batch, trial.state, trial.step)
        return heard


def inference_bench(rig: Rig) -> Bench:
    return Bench(Judge(rig), False, lambda judge: (judge.rig.setup.outputs, judge.trace.outputs))


def training_bench(lockstep: Comparer) -> Bench:
    return Bench(lockstep, True, lambda each: (each.losses, each.trace.losses))

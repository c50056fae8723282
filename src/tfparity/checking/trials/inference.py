"""Compare the outputs in inference, on batches and weights chosen to reveal faults."""

from collections.abc import Iterator
from copy import replace
from dataclasses import dataclass, field

import numpy as np

from tfparity.checking.rig import Rig
from tfparity.checking.samples.batches import OTHER_SIZES, STYLES, Batch
from tfparity.checking.samples.states import jitter
from tfparity.checking.trials.outputs import Outputs
from tfparity.checking.verdict import Compared, Mismatch
from tfparity.errors import InputError
from tfparity.graph.flow import Array
from tfparity.graph.runner import State, TooSlowError
from tfparity.measure import ATTEMPTS, NUDGE, ROUNDING, Measure, compare, finite, noise_floor

GLARING = 1000  # times the limit: no other batch will show the fault better


@dataclass
class OutputsDiffer(Mismatch):
    rig: Rig
    batch: Batch
    state: State
    measure: Measure


@dataclass
class Outcome:
    measures: list[list[Measure]] = field(default_factory=list)  # by batch, then by output
    failure: OutputsDiffer | None = None  # the batch that shows a fault most clearly
    unresponsive: list[str] = field(default_factory=list)  # outputs that no input moved
    sizes: str = ""  # what was covered, where the graph leaves a size open


def trials(rig: Rig) -> Iterator[tuple[Batch, State]]:
    """First with weights that make every layer matter, then with the saved ones."""
    for number, style in enumerate(STYLES):
        if not rig.old.large or style != "uniform":
            yield rig.batch(number, style), rig.revealing_state
    saved = ["uniform"] if rig.old.large else ["normal", "uniform", "small"]
    for number, style in enumerate(saved, len(STYLES)):
        yield rig.batch(number, style), rig.old.state


def compare_outputs(rig: Rig) -> Outcome:
    judge, outcome = Judge(rig), Outcome()
    for batch, state in trials(rig):
        measures = judge.measure(batch, state)
        if measures is None:
            continue
        if not _pass(measures) and outcome.failure is None:
            measures = judge.retry_nearby(batch, state) or measures
        outcome.measures.append(measures)
        if _pass(measures):
            continue
        worst = max(measures, key=lambda measure: measure.excess)
        if outcome.failure is None or worst.excess > outcome.failure.measure.excess:
            outcome.failure = OutputsDiffer(rig, batch, state, worst)
        if rig.old.large or worst.excess > GLARING:
            break
    outcome.unresponsive = judge.unresponsive()
    return outcome


def compare_at_another_size(rig: Rig, outcome: Outcome) -> None:
    """Paddings that agree at one size need not at another, and long sequences reach further."""
    generator = rig.setup.generator
    if rig.setup.data is not None or not generator.has_open_sizes:
        return
    outcome.sizes = " of one size, since the models run at no other that was tried"
    for sizes in OTHER_SIZES:
        try:
            other = compare_outputs(rig.using(generator=replace(generator, sizes=sizes)))
        except TooSlowError:
            raise
        except InputError:
            continue  # a U-Net, for one, takes only multiples of its strides
        outcome.measures += other.measures
        outcome.sizes, outcome.failure = " of two sizes", other.failure
        break


def _pass(measures: list[Measure]) -> bool:
    return all(measure.passes for measure in measures)


class Judge:
    def __init__(self, rig: Rig) -> None:
        self.rig, self.trace, self.outputs = rig, rig.trace, Outputs(rig, rig.trace)
        self._inputs: set[bytes] = set()
        self._rows: dict[str, set[bytes]] = {tensor: set() for tensor in rig.setup.outputs}

    def _run(self, batch: Batch, state: State) -> tuple[list[Array], list[Array]]:
        rig = self.rig
        tf1 = rig.run_old(self.outputs.fetches, batch, state, training=False)
        port = rig.run_port(rig.trace, batch, state)
        if state is rig.revealing_state:
            self._inputs.add(b"".join(x[:1].tobytes() for x in batch.inputs))
            for tensor, rows in self._rows.items():
                rows.update(row.tobytes() for row in np.atleast_1d(tf1[tensor])[:2])
        return self.outputs.of_tf1(tf1), self.outputs.of_port(port)

    def measure(self, batch: Batch, state: State) -> list[Measure] | None:
        """None where TF1 itself gives NaN."""
        tf1, port = self._run(batch, state)
        if not finite(tf1):
            return None
        measures = list(map(compare, tf1, port, strict=False))
        if not self.rig.old.large or not _pass(measures):
            tf1_moved, port_moved = self._run(
                batch, jitter(state, self.rig.setup.links, ROUNDING, batch.seed)
            )
            for i, measure in enumerate(measures):
                measure.floor = noise_floor(tf1[i], tf1_moved[i], port[i], port_moved[i])
        return measures

    def compare(self, batch: Batch, state: State, step: int | None = None) -> Compared | None:
        """For a trial that was aimed at a jump, which a nudge of the usual size would undo."""
        measures = self.measure(batch, state)
        if measures is None:
            return None
        if not _pass(measures):
            measures = self.retry_nearby(batch, state, NUDGE / 100) or measures
        worst = max(measures, key=lambda measure: measure.excess)
        mismatch = None if worst.passes else OutputsDiffer(self.rig, batch, state, worst)
        return Compared(worst.passes, all(m.is_sharp("forward") for m in measures), mismatch)

    def run_port(self, batch: Batch, state: State) -> object:
        return self.rig.run_port(self.trace, batch, state)

    def resized(self, rig: Rig) -> Judge:
        return Judge(rig)

    def retry_nearby(
        self, batch: Batch, state: State, nudge: float = NUDGE
    ) -> list[Measure] | None:
        """Measures that pass at a state nearby: the batch had met a jump, such as a tie."""
        for attempt in range(1, ATTEMPTS):
            measures = self.measure(batch, jitter(state, self.rig.setup.links, nudge, attempt))
            if measures and _pass(measures):
                return measures
        return None

    def unresponsive(self) -> list[str]:
        """An output that is dead or saturated on every batch would agree with almost any port."""
        varied = len(self._inputs) > 1
        return [tensor for tensor, rows in self._rows.items() if varied and len(rows) == 1]

"""Compare the outputs in inference, on batches and weights chosen to reveal faults."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from tfparity.checking.ledger.bounds import trials_at_bounds
from tfparity.checking.ledger.specials import port_fails, special_inputs
from tfparity.checking.report import Finding
from tfparity.checking.sides import Sides
from tfparity.checking.trials.batches import OTHER_SIZES, STYLES, USUAL_SIZES, Batch
from tfparity.checking.trials.outputs import Outputs
from tfparity.checking.trials.states import jitter
from tfparity.errors import InputError
from tfparity.graph.flow import Array
from tfparity.graph.runner import State, TooSlowError
from tfparity.measure import ATTEMPTS, NUDGE, ROUNDING, Measure, compare, finite, noise_floor
from tfparity.ports.port import PortError

GLARING = 1000  # times the limit: no other batch will show the fault better


@dataclass
class Failure:
    batch: Batch
    state: State
    measure: Measure


@dataclass
class Outcome:
    measures: list[list[Measure]] = field(default_factory=list)  # by batch, then by output
    failure: Failure | None = None  # the batch that shows a fault most clearly
    crashes: list[Finding] = field(default_factory=list)  # of the port, on special batches
    unresponsive: list[str] = field(default_factory=list)  # outputs that no input moved
    sizes: str = ""  # what was covered, where the graph leaves a size open


def trials(sides: Sides) -> Iterator[tuple[Batch, State]]:
    """First with weights that make every layer matter, then with the saved ones."""
    for number, style in enumerate(STYLES):
        if not sides.large or style != "uniform":
            yield sides.batch(number, style), sides.revealing_state()
    saved = ["uniform"] if sides.large else ["normal", "uniform", "small"]
    for number, style in enumerate(saved, len(STYLES)):
        yield sides.batch(number, style), sides.state


def compare_outputs(sides: Sides) -> Outcome:
    judge, outcome = _Judge(sides), Outcome()
    at_bounds = trials_at_bounds(sides, sides.batch(0), sides.revealing_state())
    specials = ((batch, sides.revealing_state()) for batch in special_inputs(sides))
    for batch, state in chain(trials(sides), at_bounds, specials):
        if batch.special and outcome.failure:
            break
        try:
            measures = judge.measure(batch, state)
        except InputError as error:
            if not batch.special or isinstance(error, TooSlowError):
                raise
            if isinstance(error, PortError):
                outcome.crashes.append(port_fails("forward", batch, error))
            continue
        if measures is None:
            continue
        if not _pass(measures) and outcome.failure is None:
            measures = judge.retry_nearby(batch, state) or measures
        outcome.measures.append(measures)
        if _pass(measures):
            continue
        worst = max(measures, key=lambda measure: measure.excess)
        if outcome.failure is None or worst.excess > outcome.failure.measure.excess:
            outcome.failure = Failure(batch, state, worst)
        if sides.large or worst.excess > GLARING:
            break
    outcome.unresponsive = judge.unresponsive()
    return outcome


def compare_at_another_size(sides: Sides, outcome: Outcome) -> None:
    """Paddings that agree at one size need not at another, and long sequences reach further.

    The sides stay at that size if it shows a fault.
    """
    generator, trace = sides.generator, sides.trace
    if sides.data is not None or not generator.has_open_sizes:
        return
    outcome.sizes = " of one size, since the models run at no other that was tried"
    for sizes in OTHER_SIZES:
        generator.sizes = sizes
        try:
            sides.trace = sides.trace_forward()
            other = compare_outputs(sides)
        except TooSlowError:
            raise
        except InputError:
            continue  # a U-Net, for one, takes only multiples of its strides
        outcome.measures += other.measures
        outcome.sizes, outcome.failure = " of two sizes", other.failure
        break
    if outcome.failure is None:
        generator.sizes, sides.trace = USUAL_SIZES, trace


def _pass(measures: list[Measure]) -> bool:
    return all(measure.passes for measure in measures)


class _Judge:
    def __init__(self, sides: Sides) -> None:
        self.sides, self.outputs = sides, Outputs(sides, sides.trace)
        self._inputs: set[bytes] = set()
        self._rows: dict[str, set[bytes]] = {tensor: set() for tensor in sides.outputs}

    def _run(self, batch: Batch, state: State) -> tuple[list[Array], list[Array]]:
        sides = self.sides
        tf1 = sides.run_tf1(self.outputs.fetches, batch, state, training=False)
        port = sides.run_port(sides.trace, batch, state)
        if state is sides.revealing_state():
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
        if not self.sides.large or not _pass(measures):
            tf1_moved, port_moved = self._run(
                batch, jitter(state, self.sides.links, ROUNDING, batch.seed)
            )
            for i, measure in enumerate(measures):
                measure.floor = noise_floor(tf1[i], tf1_moved[i], port[i], port_moved[i])
        return measures

    def retry_nearby(self, batch: Batch, state: State) -> list[Measure] | None:
        """Measures that pass at a state nearby: the batch had met a jump, such as a tie."""
        for attempt in range(1, ATTEMPTS):
            measures = self.measure(batch, jitter(state, self.sides.links, NUDGE, attempt))
            if measures and _pass(measures):
                return measures
        return None

    def unresponsive(self) -> list[str]:
        """An output that is dead or saturated on every batch would agree with almost any port."""
        varied = len(self._inputs) > 1
        return [tensor for tensor, rows in self._rows.items() if varied and len(rows) == 1]

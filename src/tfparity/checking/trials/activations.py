"""Match the intermediate values of the two graphs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from tfparity.checking.rig import Rig
from tfparity.checking.samples.batches import Batch
from tfparity.checking.samples.states import jitter
from tfparity.graph.flow import Array, node_name
from tfparity.measure import MARGIN, ROUNDING, SLACK, Measure, compare, gap, peak
from tfparity.ports.tracing import Result, Trace

SAMPLES = 48


def informative(array: Array) -> bool:
    """Zeros and masks agree by chance."""
    if array.dtype.kind != "f" or not array.size:
        return False
    sample = _sample(array)
    return bool(np.isfinite(sample).all() and (np.ptp(sample) or array.size == 1 or np.ptp(array)))


def _sample(array: Array) -> Array:
    return array.ravel()[np.arange(SAMPLES) * 2654435761 % array.size].astype(np.float64)


class Expected:
    """All of TF1's intermediate values on one batch, each with its noise floor."""

    def __init__(
        self, rig: Rig, batch: Batch, state: Mapping[str, Array], *, training: bool
    ) -> None:
        runner, flow = rig.old.runner, rig.old.runner.flow
        self.batch, self.state, self.training, self.flow = batch, state, training, flow
        self.ends = [rig.old.loss] if training and rig.old.loss else rig.setup.outputs
        inputs = [*rig.old.ends.inputs, *(rig.setup.training_inputs if training else ())]
        self.live = flow.upstream(self.ends, set(map(node_name, inputs))) & flow.downstream(inputs)
        nodes = [node for node in flow.in_order(self.live) if runner.gives_floats(node)]
        read = {tensor for name in self.live for tensor in flow[name].inputs}
        names = {node.name for node in nodes}
        fetches = [node.output for node in nodes]
        fetches += sorted(
            t
            for t in read - set(fetches)
            if node_name(t) in names and flow[t].op in ("Split", "Unpack")
        )
        self.values = rig.run_old(fetches, batch, state, training=training)
        moved = rig.run_old(
            fetches, batch, jitter(state, rig.setup.links, ROUNDING, 0), training=training
        )
        self.floors = {name: gap(value, moved.pop(name)) for name, value in self.values.items()}
        self._by_size: dict[int, list[str]] = defaultdict(list)
        self._limits, samples = {}, defaultdict(list)
        for name, value in self.values.items():
            if informative(value) and self.floors[name] < np.inf:
                self._limits[name] = MARGIN * self.floors[name] + SLACK["forward"] * peak(value)
                self._by_size[value.size].append(name)
                samples[value.size].append(_sample(value))
        self._samples = {size: np.stack(rows) for size, rows in samples.items()}

    def measure(self, name: str, array: Array) -> Measure:
        measure = compare(self.values[name], array)
        measure.floor = self.floors[name]
        return measure

    def twins(self, array: Array, among: Iterable[str] | None = None) -> list[str]:
        """The tensors that equal `array` up to rounding, in the order of the graph."""
        if array.size not in self._samples or not informative(array):
            return []
        gaps = np.abs(self._samples[array.size] - _sample(array)).max(axis=1)
        close = zip(self._by_size[array.size], gaps, strict=True)
        names = [name for name, error in close if error <= self._limits[name]]
        names = names if among is None else [name for name in names if name in among]
        return [n for n in names if gap(self.values[n].ravel(), array.ravel()) <= self._limits[n]]

    def twins_in_any_layout(self, array: Array, among: Iterable[str] | None = None) -> list[str]:
        """As `twins`, but TF1 may put channels or time first, or hold one tensor a step."""
        found = self.twins(array, among)
        if not found and array.ndim == 4:
            return self.twins(array.transpose(0, 3, 1, 2), among)
        if found or array.ndim != 3:
            return found
        if found := self.twins(array.swapaxes(0, 1), among):
            return found
        for step in range(array.shape[1]):
            if not (
                each := self.twins(array[:, step], among if step == array.shape[1] - 1 else None)
            ):
                return []
            found += each
        return found

    def nearest(self, array: Array) -> str | None:
        if array.size not in self._samples or not informative(array):
            return None
        gaps = np.square(self._samples[array.size] - _sample(array)).sum(axis=1)
        return self._by_size[array.size][int(gaps.argmin())]


class Matching:
    """Which of the port's values TF1 has too.

    A port may get to the same result by other steps. So a value is sound if it has a twin or leads
    to one that has, and the models part where nothing sound follows.
    """

    def __init__(self, expected: Expected, trace: Trace, result: Result) -> None:
        self.expected, self.trace, self.result, flow = expected, trace, result, trace.flow
        ends = [trace.loss] if expected.training and trace.loss else trace.outputs
        self.live = flow.upstream(ends) & flow.downstream(trace.inputs)
        of_layers = {name for call in trace.calls for name in call.outputs}
        self.twins: dict[str, list[str]] = {}
        for name, tensor in result.tensors.items():
            if node_name(name) in self.live and tensor.dtype.is_floating and tensor.shape.rank:
                search = expected.twins_in_any_layout if name in of_layers else expected.twins
                if found := search(result[name]):
                    self.twins[name] = found
        self.sound = flow.upstream([*self.twins, *trace.inputs])

    @property
    def reached(self) -> set[str]:
        """TF1's tensors that the port has too."""
        return {twin for twins in self.twins.values() for twin in twins}

    @property
    def complete(self) -> bool:
        """Whether every output of the port has a twin."""
        return set(self.trace.outputs) <= self.twins.keys()

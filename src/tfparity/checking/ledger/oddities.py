"""Unusual batches that no test asks for: one row, empty rows, a raw scale, far values."""

from collections.abc import Iterator

import numpy as np

from tfparity.checking.ledger import knobs
from tfparity.checking.ledger.benches import Bench, Trial, special
from tfparity.graph.flow import LOOPS, Array, Node, node_name
from tfparity.graph.inputs import BYTE, MOVES, InputSpec, readers_of
from tfparity.graph.weights import Weight
from tfparity.measure import peak

FAR = 1e4  # times the usual inputs
FAR_WHOLE = 100_000  # past the range of 16 bits
NOT_FINITE = [(np.nan, {"IsNan", "IsFinite"}), (np.inf, {"IsInf", "IsFinite"})]
LONG = 520  # steps
MOST_LONG_ROWS = 8  # a larger fixed batch of such rows can take gigabytes


def odd_batches(bench: Bench, base: Trial) -> Iterator[Trial]:
    rig, specs = bench.rig, bench.old.specs
    if not bench.training and rig.setup.rows is None:
        yield special(base._replace(batch=bench.sized(None, 1).batch(0)), "a single row")
    told = len(rig.setup.generator.inputs)
    for place, spec in enumerate(specs):
        array = knobs.arrays_of(base.batch)[place]
        for value in _not_finite(bench, spec) if spec.kind == "values" else ():
            trial = knobs.with_cells(base, place, slice(1), slice(None, None, 3), value)
            yield special(trial, f"{value} in {spec.tensor}")
        if place >= told or bench.training:
            continue
        if spec.kind == "lengths" and place in rig.setup.signature.order:
            yield special(_emptied(bench, base, place), f"an empty sequence in {spec.tensor}")
        elif spec.kind == "mask" and array.ndim > 1 and _may_have_holes(bench, place):
            trial = knobs.with_array(base, place, _scattered(array.shape))
            yield special(trial, f"false values among true ones in {spec.tensor}")
        elif spec.kind == "ids" and array.ndim == 2 and not any(s.kind == "lengths" for s in specs):
            trial = knobs.with_cells(base, place, slice(-1, None), slice(None), 0)
            yield special(trial, f"an empty sequence, all of id 0, in {spec.tensor}")
        elif spec.kind == "values" and rig.setup.data is None:
            pixels = np.random.default_rng(0).integers(BYTE, size=array.shape)
            raw = special(knobs.with_array(base, place, pixels), f"0 to 255 in {spec.tensor}")
            yield raw
            if not rig.old.large:  # a saturated first layer would hide what is before it
                yield knobs.scaled(raw, _first_kernels(bench, place), 1 / BYTE)
            if array.ndim == 3:  # a model may take the length of a row from its zeros
                steps = array.copy()
                steps[-1, array.shape[1] // 2 + 1 :] = 0
                yield special(
                    knobs.with_array(base, place, steps), f"steps of zeros in {spec.tensor}"
                )


def far_batches(bench: Bench, base: Trial) -> Iterator[Trial]:
    """For what acts far out with no op that tests for it, such as a soft step or a wide window."""
    rig = bench.rig
    if bench.training or rig.old.large or rig.setup.data is not None:
        return
    few_rows = (rig.setup.rows or 0) <= MOST_LONG_ROWS
    if few_rows and rig.setup.generator.has_open_sizes and not knobs.has_open_images(bench):
        yield special(knobs.of_size(bench, base, LONG), f"sequences of {LONG} steps")
    for place, (spec, array) in enumerate(zip(bench.old.specs, base.batch.inputs, strict=True)):
        for values in _far_values(bench, spec, array):
            text = f"values from {values.min():.3g} to {values.max():.3g} in {spec.tensor}"
            yield (far := special(knobs.with_array(base, place, values), text))
            yield knobs.scaled(far, _first_kernels(bench, place), 1 / max(peak(values), 1))


def _far_values(bench: Bench, spec: InputSpec, usual: Array) -> Iterator[Array]:
    if spec.kind == "values":
        yield usual * FAR
    elif spec.kind == "ids" and not spec.bounded and _is_a_number(bench, spec):
        limits = np.iinfo(spec.dtype)
        low, high = max(limits.min, -FAR_WHOLE), min(limits.max, FAR_WHOLE)
        yield np.random.default_rng(0).integers(low, high, usual.shape, endpoint=True)


def _is_a_number(bench: Bench, spec: InputSpec) -> bool:
    """Whether TF1 only casts these integers to floats. A code may have no other values."""
    runner, flow = bench.rig.old.runner, bench.old.flow

    def onward(node: Node) -> list[Node]:
        keeps = node is flow[spec.tensor] or (node.op in MOVES and not runner.gives_floats(node))
        return [child for child in flow.children(node) if keeps and child.name in bench.old.live]

    ends = (node for node in flow.walk([spec.tensor], onward) if not onward(node))
    return all(node.op == "Cast" and runner.gives_floats(node) for node in ends)


def _first_kernels(bench: Bench, place: int) -> list[Weight]:
    rig = bench.rig
    kernels = (w for w in rig.old.weights if w.role == "kernel" and f"input {place}" in w.parents)
    return [weight for weight in kernels if weight.name in rig.setup.pairing.taken]


def _not_finite(bench: Bench, spec: InputSpec) -> list[float]:
    """Those that TF1 tests this input for."""
    readers = readers_of(bench.rig.old.runner, spec.tensor)
    tests = {node.op for node, _ in readers if node.name in bench.old.live}
    return [value for value, ops in NOT_FINITE if tests & ops]


def _may_have_holes(bench: Bench, place: int) -> bool:
    """Not so a mask that stands for lengths: a right port may then take it another way."""
    rig, old = bench.rig, bench.old
    if rig.setup.data is not None or place not in rig.setup.signature.order:
        return False
    loops = (s.flow[name].op in (*LOOPS, "LoopCond") for s in (old, bench.port) for name in s.live)
    if any(loops) or any(spec.kind == "lengths" for spec in old.specs):
        return False
    mask = node_name(old.specs[place].tensor)
    own = old.flow.downstream([mask]) - old.flow.downstream(old.entries.keys() - {mask})
    sums = old.flow.downstream(name for name in own if old.flow[name].op == "Sum") & own & old.live
    return all(rig.old.runner.gives_floats(old.flow[name]) for name in sums)


def _scattered(shape: tuple[int, ...]) -> Array:
    """Each row keeps a true value, for a softmax over it to be defined."""
    scores = np.random.default_rng(0).random(shape)
    axis = max(axis for axis, size in enumerate(shape) if size > 1 or not axis)
    return np.asarray((scores > 0.5) | (scores == scores.max(axis, keepdims=True)))


def _emptied(bench: Bench, base: Trial, lengths: int) -> Trial:
    """The last row has no steps, and is all padding."""
    for place, spec in enumerate(bench.old.specs):
        steps = knobs.arrays_of(base.batch)[place].ndim > (spec.kind == "values") + 1
        if place == lengths or (steps and spec.kind != "text"):
            base = knobs.with_cells(base, place, slice(-1, None), slice(None), 0)
    return base

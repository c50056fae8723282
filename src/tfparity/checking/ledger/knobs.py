"""The ways in which a trial can be changed, by an amount, so that it reaches a test."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from copy import replace
from dataclasses import dataclass
from functools import partial

import numpy as np

from tfparity.checking.ledger.benches import Bench, Trial
from tfparity.checking.ledger.duties import Test
from tfparity.checking.ledger.ranges import domain
from tfparity.checking.samples.batches import Batch, Sizes
from tfparity.graph.flow import Array
from tfparity.graph.weights import Weight
from tfparity.measure import peak

RISING = (0, 1, 8, 64, 512, 1e4, 2e6)
BOTH_WAYS = (RISING, tuple(-amount for amount in RISING))
MOST_NUMBERS = 4_000_000  # in the inputs of one batch
NEAREST_WEIGHTS = 3
CONTINUOUS = ("values", "weights")  # the kinds of input that take any number


@dataclass(frozen=True)
class Knob:
    name: Hashable
    turn: Callable[[float], Trial]
    ladders: Sequence[Sequence[float]] = BOTH_WAYS  # each is climbed from its start
    whole: bool = False  # whether it takes only integers
    ordered: bool = True  # whether an amount between two others acts between them
    resizes: bool = False


def arrays_of(batch: Batch) -> list[Array]:
    return [*batch.inputs, *batch.labels]


def with_array(trial: Trial, place: int, array: Array) -> Trial:
    arrays, count = arrays_of(trial.batch), len(trial.batch.inputs)
    arrays[place] = np.asarray(array, arrays[place].dtype)
    return trial._replace(batch=replace(trial.batch, inputs=arrays[:count], labels=arrays[count:]))


def with_cells(trial: Trial, place: int, rows: slice, columns: slice, values: object) -> Trial:
    """An input with other values, where all of its axes but the first count as columns."""
    array = arrays_of(trial.batch)[place]
    flat = array.reshape(len(array), -1).copy()
    flat[rows, columns] = values
    return with_array(trial, place, flat.reshape(array.shape))


def padded_with(base: Trial, place: int, value: float) -> Trial:
    """The last row ends in steps that hold nothing else, or is all of it if it has no steps."""
    array = arrays_of(base.batch)[place].copy()
    array[np.s_[-1, array.shape[1] // 2 :] if array.ndim > 2 else -1] = value
    return with_array(base, place, array)


def growth(base: Trial, trial: Trial) -> float:
    """How many times as large the inputs of floats have become, at most."""
    pairs = zip(base.batch.inputs, trial.batch.inputs, strict=True)
    return max((peak(b) / max(peak(a), 1) for a, b in pairs if a.dtype.kind == "f"), default=1)


def allowed(test: Test, base: Trial, place: int) -> tuple[float, float]:
    spec = test.side.specs[place]
    low, high = domain(spec, tested_by_old=test.side.is_old)
    if spec.kind == "lengths":
        high = next((x.shape[1] for x in base.batch.inputs if x.ndim > 1), high)
    return low, high


def cell_knob(test: Test, base: Trial, place: int, columns: slice, every: int = 2) -> Knob:
    """Some columns in some rows. The rest stays ordinary, and so does not hide the effect."""
    low, high = allowed(test, base, place)
    ladders = [sorted({min(max(a, low), high) for a in each}, key=abs) for each in BOTH_WAYS]
    return Knob(
        ("cells", place, columns.start, columns.stop, columns.step, every),
        lambda amount: with_cells(base, place, slice(None, None, every), columns, amount),
        [ladder for ladder in ladders if len(ladder) > 1],
        whole=test.side.specs[place].kind not in CONTINUOUS,
    )


def input_knobs(test: Test, base: Trial, place: int) -> Iterator[Knob]:
    kind, array = test.side.specs[place].kind, arrays_of(base.batch)[place]
    if kind == "values":
        ladders = [(1, 8, 64, 512, 1e4, 2e6), (1, 0.1, 1e-2, 1e-4, 0)]
        yield Knob(("scale", place), lambda a: with_array(base, place, array * a), ladders)
        yield Knob(("shift", place), lambda a: with_array(base, place, array + a))
    elif kind not in ("text", "one-hot", "sparse"):
        yield cell_knob(test, base, place, slice(None), every=1)


def padding_knobs(test: Test, base: Trial, place: int) -> Iterator[Knob]:
    """Zeros from some step on, from which a model may take the length of a sequence."""
    array, kind = arrays_of(base.batch)[place], test.side.specs[place].kind

    def padded(steps: float) -> Trial:
        shorter = array.copy()
        shorter[:, int(steps) :] = 0
        return with_array(base, place, shorter)

    if array.ndim > 1 and test.whole and kind in ("values", "ids", "mask"):
        yield Knob(("padding", place), padded, [(array.shape[1], 1, 0)], whole=True)


def weight_knobs(test: Test, base: Trial) -> Iterator[Knob]:
    side = test.side
    nodes = side.flow.walk(test.reading.tensors, side.flow.parents, side.weights)
    found = {w: None for node in nodes for w in side.weights.get(node.name, ())}
    usable = [weight for weight in found if weight.role not in ("mean", "variance")]
    for weight in sorted(usable[:NEAREST_WEIGHTS], key=lambda w: w.role not in ("bias", "beta")):
        if weight.role not in ("bias", "beta"):
            ladders = [(1, 8, 64, 512, 1e4), (1, 0.1, 1e-2, 1e-4), (1, -1, -64)]
            yield Knob(("scale", weight.name), partial(scaled, base, [weight]), ladders)
        if not weight.anchor:
            # Every other element shows through a later norm. All of them open an LSTM's gates.
            for every in (2, 1):
                yield Knob((every, weight.name), partial(_shifted, base, weight, every))


def scaled(trial: Trial, weights: Sequence[Weight], factor: float) -> Trial:
    parts = (part for weight in weights for part in weight.parts)
    state = {
        part: np.asarray(trial.state[part] * factor, trial.state[part].dtype) for part in parts
    }
    return trial._replace(state=trial.state | state)


def _shifted(trial: Trial, weight: Weight, every: int, amount: float) -> Trial:
    state = {part: trial.state[part].copy() for part in weight.parts}
    for value in state.values():
        value.flat[::every] += amount
    return trial._replace(state=trial.state | state)


def size_knobs(bench: Bench, base: Trial) -> Iterator[Knob]:
    setup, rows = bench.rig.setup, len(base.batch.inputs[0])
    per_row = sum(math.prod(array.shape[1:]) for array in base.batch.inputs)
    if setup.rows is None:
        more = [n for n in (24, 96, 384, 1536, 6144) if n * per_row <= MOST_NUMBERS and n > rows]

        def with_rows(count: float) -> Trial:
            return base._replace(batch=bench.sized(None, int(count)).batch(0))

        yield Knob(
            "rows",
            with_rows,
            [(rows, *(more or [rows + 1])), (rows, 2, 1)],
            whole=True,
            resizes=True,
        )
    if setup.generator.has_open_sizes:
        images = has_open_images(bench)
        ladders = [(32, 96, 256, 640), (32, 8, 1)] if images else [(7, 64, 256, 1040), (7, 3, 1)]
        yield Knob("size", partial(of_size, bench, base), ladders, whole=True, resizes=True)


def has_open_images(bench: Bench) -> bool:
    return any((spec.shape or ())[1:].count(None) > 1 for spec in bench.rig.setup.generator.inputs)


def of_size(bench: Bench, base: Trial, size: float) -> Trial:
    sizes = Sizes(*[int(size)] * 3)
    return base._replace(batch=bench.sized(sizes, bench.rig.setup.rows or 2).batch(0), sizes=sizes)


def seed_knob(base: Trial) -> Knob:
    def with_seed(seed: float) -> Trial:
        return base._replace(batch=replace(base.batch, seed=int(seed)))

    return Knob("seed", with_seed, [range(100, 140)], whole=True, ordered=False)


def step_knob(base: Trial) -> Knob:
    ladder = (0, 30, 1e3, 3e4, 2e6)
    return Knob("step", lambda step: base._replace(step=int(step)), [ladder], whole=True)

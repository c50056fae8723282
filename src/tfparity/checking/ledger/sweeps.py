"""Batches that every check tries: a raw scale, one row, empty rows, each class and each word."""

import itertools
from collections.abc import Iterator, Sequence
from copy import replace

import numpy as np
import tensorflow as tf

from tfparity._internals.layers import sublayers
from tfparity.checking.ledger import knobs
from tfparity.checking.ledger.benches import Bench, Trial
from tfparity.graph.flow import LOOPS, Array, node_name
from tfparity.graph.inputs import BYTE, InputSpec, readers_of
from tfparity.graph.weights import LOOKUPS, Weight

SWEPT = 2048  # values in one batch
FEW_CLASSES = 256
MOST_IDS = 4096  # of one input; a larger vocabulary is swept only where a constant table reads it
FAR = 1e4  # times the usual inputs
NOT_FINITE = [(np.nan, {"IsNan", "IsFinite"}), (np.inf, {"IsInf", "IsFinite"})]
MOST_KINDS = 64  # of rows; a constant with more is no list of exceptions, and any id shows it
LONG = 520  # steps
ODD_TEXTS = {
    "an empty string": [b""],
    "upper case, which one side may lower": [b"{U}", b"{T}"],
    "spaces around and between words": [b" {} ", b"{}  {}", b"{}\t{}\n"],
    "punctuation": [b"{}!", b"{},{}.", b"{}'s-{}"],
    "digits and other scripts": [b"17", b"-1", b"0.5", "\u00c4\u00e9{} \u6771".encode()],
    "a long text": [b"{} " * 600],
}


def special(trial: Trial, text: str) -> Trial:
    return trial._replace(batch=replace(trial.batch, special=text))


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
    if rig.setup.generator.has_open_sizes and not knobs.has_open_images(bench):
        yield special(knobs.of_size(bench, base, LONG), f"sequences of {LONG} steps")
    for place, (spec, array) in enumerate(zip(bench.old.specs, base.batch.inputs, strict=True)):
        if spec.kind == "values":
            far = knobs.with_array(base, place, array * FAR)
            yield (far := special(far, f"values of about {FAR:g} in {spec.tensor}"))
            yield knobs.scaled(far, _first_kernels(bench, place), 1 / FAR)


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


def sweep(bench: Bench, base: Trial, place: int) -> Iterator[Trial]:
    """Each class, id or word of one input in turn."""
    spec = bench.old.specs[place]
    is_label = place >= len(base.batch.inputs)
    if spec.kind == "text" and not bench.training:
        words = _words(bench)
        yield from _dealt(bench, base, place, words, f"some word in {spec.tensor}")
        for text, forms in ODD_TEXTS.items():
            odd = [_filled(form, word) for word in words[:: len(words) // 8 + 1] for form in forms]
            yield from _dealt(bench, base, place, odd, f"{text} in {spec.tensor}")
    elif spec.kind == "one-hot":
        count = knobs.arrays_of(base.batch)[place].shape[-1]
        rows = [np.arange(count) == each for each in _ids(bench, count, is_label=is_label)]
        yield from _dealt(bench, base, place, rows, f"some class in {spec.tensor}")
    elif spec.kind in ("ids", "classes"):
        if is_label == bench.training:
            values = _keys(bench) if not spec.bounded else []
            values += _ids(bench, spec.limit, is_label=is_label)
        else:  # inference has had them all, but some rows of a table may train otherwise
            values = [*_borders_in_tables(bench, spec.limit)]
        word = "class" if is_label else "id"
        yield from _dealt(bench, base, place, values, f"some {word} in {spec.tensor}")


def _dealt(
    bench: Bench, base: Trial, place: int, values: Sequence[object], text: str
) -> Iterator[Trial]:
    """Batches that hold all of the values. A row's later steps may be padding, so it takes one."""
    rig = bench.rig
    if rig.setup.rows is None and rig.setup.any_rows and not rig.old.large and values:
        per_row = sum(array[0].size if array.ndim > 1 else 1 for array in base.batch.inputs)
        rows = min(len(values) + 1, SWEPT, knobs.MOST_NUMBERS // 16 // per_row)
        base = base._replace(batch=bench.sized(None, max(rows, 2)).batch(0))
    array = knobs.arrays_of(base.batch)[place]
    for some in itertools.batched(values, len(array), strict=False):
        cells = np.array(some, array.dtype).reshape(len(some), -1)
        columns = slice(cells.shape[1])
        yield special(knobs.with_cells(base, place, slice(len(some)), columns, cells), text)


def _constants(bench: Bench) -> Iterator[Array]:
    """Of both sides: those that the ends read, and those that fill their lookup tables."""
    for side in (bench.old, bench.port):
        flow = side.flow
        tables = [flow[name] for name in side.live if "HashTable" in flow[name].op]
        fillers = flow.upstream(node.name for table in tables for node in flow.children(table))
        for node in flow.in_order(side.live | fillers):
            if node.op == "Const" and node.name not in side.weights:
                yield np.asarray(flow.constant(node.output))
    for holder in [bench.rig.port.model, *sublayers(bench.rig.port.model, recursive=True)]:
        for table in vars(holder).values():
            if isinstance(table, tf.lookup.StaticHashTable):
                yield table.export()[0].numpy()


def _ids(bench: Bench, count: int, *, is_label: bool) -> Sequence[int]:
    """A few classes are all tried, and so are many if a constant may treat one otherwise.

    Of still more, only those are tried at which such a constant changes, or a table is cut.
    """
    if is_label and count <= FEW_CLASSES and not bench.rig.old.large:
        return range(count)
    sized = [c for c in _constants(bench) if count in c.shape and c.dtype.kind in "fiu"]
    varied = [constant for constant in sized if np.ptp(constant)]
    if varied and count <= MOST_IDS:
        return range(count)
    return sorted({*_borders_in_tables(bench, count), *_changes(varied, count)})


def _borders_in_tables(bench: Bench, count: int) -> list[int]:
    """The ids near which a table is cut, joined or masked on its way to being looked into."""
    made_of: list[Array] = []
    for side in (bench.old, bench.port):
        flow = side.flow
        tables = [flow[name].inputs[0] for name in side.live if flow[name].op in LOOKUPS]
        tables = [table for table in tables if side.movers(table) == {"weights"}]
        nodes = (node for node in flow.walk(tables, flow.parents) if node.name not in side.weights)
        made_of += [np.asarray(flow.constant(node.output)) for node in nodes if node.op == "Const"]
    bounds = {int(n) for c in made_of if c.dtype.kind == "i" and c.size <= 4 for n in c.flat}
    ids = {(bound + shift) % count for bound in bounds if abs(bound) < count for shift in (-1, 0)}
    return sorted(ids | _changes([c for c in made_of if count in c.shape], count))


def _changes(constants: list[Array], count: int) -> set[int]:
    """The first ids at which each of these holds something new."""
    found: set[int] = set()
    for constant in constants:
        rows = np.moveaxis(constant, constant.shape.index(count), 0).reshape(count, -1)
        first = np.unique(rows, axis=0, return_index=True)[1]
        found.update(first.tolist() if 1 < len(first) <= MOST_KINDS else ())
    return found


def _words(bench: Bench) -> list[bytes]:
    texts = (constant for constant in _constants(bench) if constant.dtype.kind in "OS")
    return sorted({word for text in texts for word in text.flat if word.strip()} | {b"word"})


def _keys(bench: Bench) -> list[object]:
    """The integers that a lookup table may know."""
    if not any("LookupTable" in s.flow[n].op for s in (bench.old, bench.port) for n in s.live):
        return []
    lists = (c for c in _constants(bench) if c.dtype.kind == "i" and c.ndim == 1)
    return list({int(key): None for keys in lists for key in keys if key >= 0})


def _filled(form: bytes, word: bytes) -> bytes:
    return form.replace(b"{}", word).replace(b"{U}", word.upper()).replace(b"{T}", word.title())

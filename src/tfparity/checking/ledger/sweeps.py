"""Batches that hold each class, id or word of an input in turn."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from tfparity._internals.layers import sublayers
from tfparity.checking.ledger import knobs
from tfparity.checking.ledger.benches import Bench, Trial, special
from tfparity.graph.flow import Array
from tfparity.graph.weights import LOOKUPS

SWEPT = 2048  # values in one batch
FEW_CLASSES = 256
MOST_IDS = 4096  # of one input; a larger vocabulary is swept only where a constant table reads it
MOST_KINDS = 64  # of rows; a constant with more is no list of exceptions, and any id shows it
ODD_TEXTS = {
    "an empty string": [b""],
    "upper case, which one side may lower": [b"{U}", b"{T}"],
    "spaces around and between words": [b" {} ", b"{}  {}", b"{}\t{}\n"],
    "punctuation": [b"{}!", b"{},{}.", b"{}'s-{}"],
    "digits and other scripts": [b"17", b"-1", b"0.5", "\u00c4\u00e9{} \u6771".encode()],
    "a long text": [b"{} " * 600],
}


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

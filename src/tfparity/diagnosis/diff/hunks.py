"""Find the smallest part of the port that mends it, once a part of the old model replaces it."""

from collections.abc import Iterator
from copy import replace
from dataclasses import dataclass
from itertools import islice

import numpy as np

from tfparity.diagnosis.diff.comparison import NEARBY, Comparison, attempt
from tfparity.diagnosis.diff.steps import Step, entries
from tfparity.diagnosis.diff.twins import is_text, turned
from tfparity.graph.flow import Array
from tfparity.graph.simplify.values import Value

LARGEST = 24  # steps on one side
ATTEMPTS = 400
AHEAD = 3  # steps after a hunk, among which one of its own may have gone astray


@dataclass(frozen=True)
class Hunk:
    """From edges that agree, the old steps lead to `wanted`, and the port's to `given`."""

    old: list[Step]
    port: list[Step]
    wanted: Value
    given: Value
    value: Array  # of `wanted`, in the port's layout
    reader: Step | None = None  # the one step that needs it, if others do not


def find_hunk(both: Comparison) -> Hunk | None:
    hunks = sorted(_candidates(both), key=_size)
    mending = (h for h in islice(hunks, ATTEMPTS) if both.mends({h.given: h.value}, h.reader))
    hunk = next(mending, None)
    while hunk and (inner := _narrowed(both, hunk)):
        hunk = inner
    return hunk and (_widened(both, hunk) or _with_idle_step(both, hunk))


def _size(hunk: Hunk) -> float:
    """Taking another input counts for more than one step, since it can hide that one is extra."""
    return len(hunk.old) + len(hunk.port) or 1.5


def _old_steps(both: Comparison, edge: Value) -> list[Step] | None:
    return both.old.leading_to([edge], both.reached.__contains__, LARGEST)


def _port_steps(both: Comparison, edge: Value) -> list[Step] | None:
    return both.port.leading_to([edge], both.twins.__contains__, LARGEST)


def _candidates(both: Comparison) -> Iterator[Hunk]:
    old = {edge: steps for edge in both.old.values if (steps := _old_steps(both, edge)) is not None}
    near = dict.fromkeys([*both.first, *both.unsound[:NEARBY]])
    for given in dict.fromkeys([*(x for step in near for x in step.inputs), *both.port.outputs]):
        if (port := _port_steps(both, given)) is None:
            continue
        readers = both.readers(given)
        own = {twin for edge in entries(port) for twin in both.twins.get(edge, ())}
        for wanted, steps in old.items():
            if port and not steps and wanted not in own:
                continue  # two faults: steps too many, and another input
            for value in _new_values(both, wanted, given):
                for reader in [None, *(readers if readers[1:] else ())]:
                    yield Hunk(steps, port, wanted, given, value, reader)


def _new_values(both: Comparison, wanted: Value, given: Value) -> Iterator[Array]:
    own = both.port.values[given]
    if not both.find.equal(wanted, own):
        ways = fitted(both.old.values[wanted], own)
        yield from islice(ways, 1 if both.find.matches(wanted, own) else None)


def fitted(array: Array, like: Array) -> Iterator[Array]:
    """The ways in which an old value could take the place of one of the port's."""
    if is_text(array) != is_text(like):
        return
    cast = array.astype(like.dtype, copy=False)
    if like.dtype.kind != "f" and not np.array_equal(cast, array):
        return
    array, is_row_alike = cast, like.dtype.kind != "f" or array.shape[-1:] == like.shape[-1:]
    if array.size == like.size:
        yield array.reshape(like.shape)
    elif array.ndim == like.ndim > 1 and len(array) == len(like) and is_row_alike:
        yield array
    yield from (each for each in turned(array, back=True) if each.shape == like.shape)


def _narrowed(both: Comparison, hunk: Hunk) -> Hunk | None:
    """Where both end in the same join, several of its inputs are wrong. Take the smallest."""
    if not (hunk.old[1:] or hunk.port[1:]) or not (hunk.old and hunk.port):
        return None
    ours, theirs = hunk.old[-1], hunk.port[-1]
    if len(ours.inputs) != len(theirs.inputs):
        return None
    pairs = list(zip(ours.inputs, theirs.inputs, strict=True))
    given = {b: next(fitted(both.old.values[a], both.port.values[b]), None) for a, b in pairs}
    results = attempt(theirs.run, {**both.port.values, **given})
    if not results or not both.find.matches(hunk.wanted, results[0]):
        return None
    inner = []
    for wanted, edge in pairs:
        old, port = _old_steps(both, wanted) or [], _port_steps(both, edge) or []
        if (old or port) and not both.find.matches(wanted, both.port.values[edge]):
            inner.append(Hunk(old, port, wanted, edge, np.asarray(given[edge]), theirs))
    return min(inner, key=_size, default=None)


def _widened(both: Comparison, hunk: Hunk) -> Hunk | None:
    """Take in a step of the port that has nothing left to do once the hunk is mended.

    That is a relu after a relu6, or a step that TF1 has earlier, in the hunk.
    """
    for _ in range(AHEAD):
        readers = both.readers(hunk.given)
        if not hunk.old or len(readers) != 1 or (step := readers[0]).inputs[1:] or step.anchors:
            return None
        if is_text(hunk.value):
            return None
        (after, *_) = step.run({**both.port.values, hunk.given: hunk.value})
        port, given = [*hunk.port, step], step.outputs[0]
        following = (s for s in both.old.steps if hunk.wanted in s.inputs)
        if same := next((s for s in following if both.find.equal(s.outputs[0], after)), None):
            hunk = Hunk([*hunk.old, same], port, same.outputs[0], given, after)
            continue
        is_idle = after.shape == hunk.value.shape and np.allclose(after, hunk.value)
        had_work = not np.array_equal(both.port.values[hunk.given], both.port.values[given])
        return (
            Hunk(hunk.old, port, hunk.wanted, given, hunk.value) if is_idle and had_work else None
        )
    return None


def _with_idle_step(both: Comparison, hunk: Hunk) -> Hunk:
    """A side may have the step that it seems to lack, with a bound that this batch is within."""
    if hunk.port and not hunk.old:
        kinds, same = {step.kind for step in hunk.port}, both.twins.get(entries(hunk.port)[0], [])
        for step in both.old.steps:
            if step.kind in kinds and step.inputs and {step.inputs[0], step.outputs[0]} <= {*same}:
                return replace(hunk, old=[step], wanted=step.outputs[0])
    elif hunk.old and not hunk.port:
        kinds, (start, *_) = {step.kind for step in hunk.old}, entries(hunk.old) or [hunk.wanted]
        for step in both.port.steps:
            edges = (*step.inputs[:1], step.outputs[0])
            if step.kind in kinds and all(start in both.twins.get(edge, ()) for edge in edges):
                return replace(hunk, port=[step], given=step.outputs[0])
    return hunk

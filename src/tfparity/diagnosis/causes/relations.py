"""Hunks that are told by how the value that mends the port follows from the port's own."""

import numpy as np

from tfparity.diagnosis.causes.cause import Cause
from tfparity.diagnosis.diff.comparison import Comparison
from tfparity.diagnosis.diff.formulas import layer_text
from tfparity.diagnosis.diff.hunks import Hunk
from tfparity.diagnosis.diff.places import blamed, computing, flattening, formulas, place
from tfparity.diagnosis.diff.twins import SHUT, is_telling, is_text
from tfparity.graph.flow import Array
from tfparity.measure import gap, peak

SCALINGS = ("Mul", "RealDiv", "Add", "Sub", "Rescaling")


def _close(a: Array, b: Array) -> bool:
    return gap(a.ravel(), b.ravel()) <= 1e-5 * peak(a)


def _unmasked(array: Array) -> Array:
    """Beside a masked score, all others would be close."""
    return np.where(array > SHUT, array, 0)


def _values(both: Comparison, hunk: Hunk) -> tuple[Array, Array] | None:
    wanted, given = hunk.value, both.port.values[hunk.given]
    return (wanted, given) if wanted.shape == given.shape and given.dtype.kind == "f" else None


def masked(both: Comparison, hunk: Hunk) -> Cause | None:
    """One side puts zeros or huge negative numbers where the other has values."""
    if not (values := _values(both, hunk)):
        return None
    ours, theirs = formulas(both, hunk, named=True)
    readers = [step.kind for step in both.readers(hunk.given)]
    for (own, other), steps in ((values, hunk.old), (values[::-1], hunk.port)):
        shut = own <= SHUT
        # Zeros are a mask's if they fill whole steps, and come from a second input.
        blank = own.ndim > 2 and any(step.inputs[1:] for step in steps)
        hidden = shut if shut.any() or not blank else (own == 0).all(-1, keepdims=True)
        hidden = np.broadcast_to(hidden, own.shape)
        differs = hidden.any() and not (
            _close(own[hidden], other[hidden]) or (other[hidden] <= SHUT).all()
        )
        if not differs or hidden.all() or not _close(own[~hidden], other[~hidden]):
            continue
        what = "the attention scores" if {"Activation", "Softmax"} & {*readers} else "the padding"
        if own is hunk.value:
            text = f"TF1 masks {what} {place(both, hunk)}, as {ours}, and the port does not"
            return Cause(blamed(both, hunk), text, "apply TF1's mask there")
        return Cause(
            blamed(both, hunk),
            f"LAYER masks {what}, as {theirs}, and TF1 does not",
            "remove that mask",
        )
    return None


def other_mask(both: Comparison, hunk: Hunk) -> Cause | None:
    """Both sides mask scores, but not the same ones."""
    if not (values := _values(both, hunk)):
        return None
    old, port = (array <= SHUT for array in values)
    if not (old.any() and port.any()) or (old == port).all():
        return None
    if not _close(*(np.where(old | port, 0, array) for array in values)):
        return None
    ours, theirs = formulas(both, hunk, named=True)
    text = f"LAYER masks other scores than TF1: TF1 has {ours}, the port {theirs}"
    return Cause(blamed(both, hunk), text, "apply TF1's mask there")


def rescaled(both: Comparison, hunk: Hunk) -> Cause | None:
    match computing(hunk.old), computing(hunk.port):
        case [old], [port] if old.kind not in SCALINGS or old.inputs[1:] or port.inputs[1:]:
            return None  # a sum for a mean, or operands swapped: the formulas say more
        case ([step], []) | ([], [step]) if step.kind not in SCALINGS:
            return None  # a norm whose statistics were never trained only seems to scale
    if not (values := _values(both, hunk)):
        return None
    usable = (values[0] > SHUT) & (values[1] > SHUT)
    y, x = (array[usable].astype(float) for array in values)
    if len(np.unique(x[:1000])) < 4 or not np.isfinite(x + y).all():
        return None
    factor = float(np.mean((x - x.mean()) * (y - y.mean())) / x.var())
    offset = float(y.mean() - factor * x.mean())
    if not factor or not _close(y, factor * x + offset) or _close(y, x):
        return None
    formula = "x" if np.isclose(factor, 1) else f"{factor:.5g} * x"
    if abs(offset) > 1e-5 * peak(y):
        formula += f" {'+' if offset > 0 else '-'} {abs(offset):.5g}"
    where = "in LAYER" if hunk.port else place(both, hunk)
    text = f"TF1 scales a value {where} differently: it has {formula} where the port has x"
    if not any(step.anchors for step in (*hunk.old, *hunk.port)) and len(hunk.old + hunk.port) < 6:
        ours, theirs = formulas(both, hunk, named=True)
        text += f" ({ours} against {theirs})"
    return Cause(blamed(both, hunk), text, f"compute {formula} there")


def rearranged(both: Comparison, hunk: Hunk) -> Cause | None:
    if not (values := _values(both, hunk)) or not is_telling(values[0]):
        return None
    values = _unmasked(values[0]), _unmasked(values[1])
    if _close(*values) or not _close(*(np.sort(array, None) for array in values)):
        return None
    ours, theirs = formulas(both, hunk, named=True)
    text = "LAYER has TF1's values in another order (of axes, steps or features)"
    if not computing(hunk.port):
        text = f"the flatten, axis or step order differs {place(both, hunk)}"
    text += f": TF1 has {ours}, the port {theirs}"
    return Cause(flattening(both, hunk), text, "arrange them as TF1 does")


def empty_string(both: Comparison, hunk: Hunk) -> Cause | None:
    """A feature column takes the empty string for no value at all."""
    columns = [step.layer for step in hunk.old if step.layer and step.kind.endswith("Column")]
    if not columns or not (values := _values(both, hunk)):
        return None
    texts = [x for edge in columns[0].inputs if is_text(x := both.old.values[edge])]
    empty = np.any([(x == b"").reshape(len(x), -1).any(1) for x in texts], 0)
    if not empty.any() or (not empty.all() and not _close(*(x[~empty] for x in values))):
        return None
    text = "TF1's feature column takes the empty string as no value, and LAYER as a word"
    return Cause(blamed(both, hunk), text, f"use `tfparity.{layer_text(columns[0])}`")

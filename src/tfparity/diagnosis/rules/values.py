"""Forward rules that find how TF1's values follow from the port's."""

import itertools

import keras
import numpy as np
import tensorflow as tf

from tfparity.checking.report import Finding
from tfparity.diagnosis.divergence import Divergence, Frontier
from tfparity.diagnosis.rules.evidence import at_call, close
from tfparity.diagnosis.rules.functions import Function, candidates
from tfparity.graph.flow import Array
from tfparity.graph.weights import PRODUCTS
from tfparity.measure import peak


def _drop_rate(side: Frontier, before: Array) -> float | None:
    """The rate, if some value is `before` with a part zeroed and the rest scaled up."""
    x = before.ravel()
    for y in (side[name].ravel() for name in side.after if side[name].size == x.size):
        kept = y != 0
        if kept.any() and (x[~kept] != 0).any() and x[kept].all():
            scale = float(np.median(y[kept] / x[kept]))
            if scale > 1 and close(y[kept], scale * x[kept]):
                return round(1 - 1 / scale, 5)
    return None


def dropout(d: Divergence) -> Finding | None:
    for name in d.port.before:
        ours, theirs = (_drop_rate(side, d.port[name]) for side in (d.tf1, d.port))
        if ours is None and theirs is None:
            continue
        drops = [c for c in d.trace.calls if isinstance(c.layer, keras.layers.Dropout)]
        call = next((c for c in drops if getattr(c.args[0], "name", None) == name), None)
        if ours and call and call.layer.rate and not call.kwargs.get("training"):
            cause = (
                f"TF1 applies dropout at rate {ours:g}, but LAYER is not called with training=True"
            )
            return at_call(d, call, cause, "pass `training` on to it", "training-flag-not-passed")
        theirs = theirs or (call.layer.rate if call and call in d.suspects else None)
        if ours and not theirs:
            place = "in" if call else "after"
            cause = f"TF1 applies dropout at rate {ours:g} {place} LAYER, the port none"
            return at_call(
                d, call or d.last_sound or d.first, cause, f"use `Dropout({ours:g})` there"
            )
        if not ours:
            fix = "remove it" if d.training else "call it with the `training` that `call` was given"
            return at_call(
                d, call or d.first, f"LAYER applies dropout at rate {theirs:g}, TF1 none", fix
            )
        if theirs and abs(ours - theirs) > 1e-4:
            swapped = ", which is the share that TF1 keeps" * (abs(ours + theirs - 1) < 1e-4)
            cause = f"TF1's dropout has rate {ours:g}, LAYER has {theirs:g}{swapped}"
            return at_call(d, call or d.first, cause, f"pass `rate={ours:g}`", "dropout-rate")
    return None


def attention_mask(d: Divergence) -> Finding | None:
    """Masked scores are given a huge negative value before the softmax."""
    if not all("Softmax" in side.story(8) for side in (d.tf1, d.port)):
        return None
    ours, theirs = (any(side[t].min() < -5e3 for t in side.after[:8]) for side in (d.tf1, d.port))
    if ours == theirs:
        return None
    if ours:
        cause = "TF1 masks the attention scores before the softmax, LAYER does not"
        return at_call(d, d.first, cause, "give it TF1's mask, as `attention_mask`")
    cause = "LAYER masks the attention scores before the softmax, TF1 does not"
    return at_call(d, d.first, cause, "give it no mask")


def _before_products(side: Frontier) -> list[str]:
    return list(itertools.takewhile(lambda t: side.flow[t].op not in PRODUCTS, side.after))


def shifted_channels(d: Divergence) -> Finding | None:
    """Another offset for each channel, as when the mean pixel differs."""
    found = []
    tf1, port = (_before_products(side)[:12] for side in (d.tf1, d.port))
    for ours, theirs in itertools.product(tf1, port):
        a, b = d.tf1[ours], d.port[theirs]
        if a.shape == b.shape and a.ndim == 4 and a.shape[-1] <= 4:
            offsets = a[0, 0, 0] - b[0, 0, 0]
            if np.ptp(offsets) > 1e-5 * peak(a) and close(a, b + offsets):
                found.append((peak(offsets) / peak(a), ours, theirs, offsets))
    if not found:
        return None
    _, ours, theirs, offsets = min(found, key=lambda item: item[0])
    amounts = ", ".join(f"{offset:+.4g}" for offset in offsets)
    cause = f"TF1 has the channels of a value in LAYER shifted by {amounts}"
    call = d.trace.maker(d.port.flow[theirs]) or d.first
    return at_call(d, call, cause, "subtract the means that TF1 does", tf1_op=ours)


def _applied(side: Frontier, before: Array) -> tuple[Function, str] | None:

    alike = [name for name in side.after[:16] if side[name].size == before.size]
    found = []
    for function in candidates(side) if alike else ():
        value = np.asarray(function.apply(tf.constant(before)))
        if not close(value, before):
            found += [(alike.index(n), function, n) for n in alike if close(side[n], value)][:1]
    # A sigmoid may be only a step towards silu, so the last value counts.
    return max(found, key=lambda item: item[0])[1:] if found else None


def activation(d: Divergence) -> Finding | None:
    for name in d.port.before:
        ours, theirs = (_applied(side, d.port[name]) for side in (d.tf1, d.port))
        call = d.call_of(d.port.flow[theirs[1]]) if theirs else d.last_sound or d.first
        if ours and theirs and ours[0].name != theirs[0].name:
            cause = f"TF1 applies {ours[0].name}, LAYER applies {theirs[0].name}"
            return at_call(d, call, cause, f"use {ours[0].spelling}", ours[0].difference, ours[1])
        if ours and not theirs:
            cause = f"TF1 applies {ours[0].name} after LAYER, the port {d.port.story()}"
            return at_call(
                d, call, cause, f"apply {ours[0].spelling} there", ours[0].difference, ours[1]
            )
        if theirs and not ours and d.port.flow[theirs[1]].op != "Exp":
            function = theirs[0].name
            if function == "softmax" and d.port.flow.origin(name).op == "Softmax":
                return at_call(d, call, "LAYER applies softmax twice", "remove one of them")
            later = any(node.op.lower() == function for node in d.tf1.ops)
            cause = f"the port applies {function} at LAYER, where TF1 goes on with {d.tf1.story()}"
            if later:
                fix = f"apply {function} later, after the ops that TF1 has before it"
                return at_call(d, call, f"{cause}: the order differs, or an op is missing", fix)
            logits = (
                "loss-on-probabilities"
                if function in ("softmax", "sigmoid") and not d.tf1.ops
                else None
            )
            return at_call(d, call, cause, f"remove the {function} activation", logits)
    return None


def clipped(d: Divergence) -> Finding | None:
    for side, other, owner in [(d.tf1, d.port, "TF1"), (d.port, d.tf1, "the port")]:
        limits = [n for n in side.telling(2) if n.op in ("Minimum", "Maximum", "ClipByValue")]
        bounds = sorted(c for n in limits for c in map(side.flow.scalar, n.inputs) if c is not None)
        if bounds and limits[0] is side.telling(1)[0] and "imum" not in other.story():
            cause = f"only {owner} clips the values at {bounds} before LAYER"
            return at_call(d, d.first, cause, "clip as TF1 does")
    return None


def rescaled(d: Divergence) -> Finding | None:
    """A factor or an offset that one side lacks."""
    tf1, port = ([*reversed(side.after), *side.before] for side in (d.tf1, d.port))
    for ours, theirs in itertools.product(tf1, port):
        y, x = d.tf1[ours].ravel(), d.port[theirs].ravel()
        if x.size != y.size or x.size < 4 or not (line := _line_through(x, y)):
            continue
        factor, offset = line
        formula = "x" if np.isclose(factor, 1) else f"{factor:.5g} * x"
        if abs(offset) > 1e-5 * peak(y):
            formula += f" {'+' if offset > 0 else '-'} {abs(offset):.4g}"
        node = d.port.flow[theirs]
        call = d.trace.maker(node) or (d.first if d.port.ops else d.call_before(node))
        place = "the input of" if d.last_sound is None else "a value in"
        cause = f"TF1 scales {place} LAYER differently: it has {formula} where the port has x"
        return at_call(d, call, cause, f"compute {formula} there", tf1_op=ours)
    return None


def _line_through(x: Array, y: Array) -> tuple[float, float] | None:
    """The factor and offset that make y of x, unless the two are equal."""
    every = x.size // 1000 + 1
    few_x, few_y = x[::every].astype(float), y[::every].astype(float)
    if not few_x.var() or close(few_y, few_x):
        return None
    factor = float(np.mean((few_x - few_x.mean()) * (few_y - few_y.mean())) / few_x.var())
    offset = float(few_y.mean() - factor * few_x.mean())
    fits = factor and close(few_y, factor * few_x + offset) and close(y, factor * x + offset)
    return (factor, offset) if fits else None

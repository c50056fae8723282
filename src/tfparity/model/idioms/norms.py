"""Batch, layer and instance normalization."""

import math
from copy import replace
from dataclasses import dataclass
from typing import Any

from tfparity.graph.simplify.modes import sides
from tfparity.graph.simplify.sizes import same_shape
from tfparity.graph.simplify.stored import Stored
from tfparity.graph.simplify.values import Op, Value
from tfparity.model.blocks import Layer
from tfparity.model.context import Context
from tfparity.model.idioms.standardizing import Standardized, moment_axes, standardized
from tfparity.model.idioms.terms import array, biased, laid_along, number, peeled
from tfparity.model.idioms.windows import channels_first


@dataclass(frozen=True)
class Norm:
    """What a batch norm does in one mode."""

    x: Value
    axis: int
    epsilon: float
    gamma: Value | None
    beta: Value | None
    moving: tuple[Stored, Stored] | None = None  # if it uses them
    batch: tuple[Value, Value] | None = None  # otherwise, the batch's mean and variance
    fused: Op | None = None


def _norm(op: Value, training: bool, context: Context) -> Norm | None:
    match op := sides(op)[training]:
        case Op("Reshape", [inner, _]) if len(inner.shape or ()) == 4:  # as slim does to matrices
            found = _norm(inner, training, context)
            x = peeled(found.x, ["Reshape"]) if found else op
            if found and found.axis == -1 and same_shape(x, op) and x.shape and op.shape:
                return replace(found, x=x) if x.shape[-1] == (inner.shape or ())[-1] else None
        case Op("Item", [Op("FusedBatchNormV3", [x, gamma, beta, *rest]) as fused], {"index": 0}):
            axis = 1 if channels_first(fused) else -1
            norm = Norm(x, axis, fused.attrs["epsilon"], gamma, beta, fused=fused)
            if fused.attrs["is_training"]:
                item = context.graph.builder.item
                return replace(norm, batch=(item(fused, 1), item(fused, 2)))
            mean, variance = (array(sides(each)[training]) for each in rest)
            return replace(norm, moving=(mean, variance)) if mean and variance else None
        case _ if parts := standardized(op):
            return _written_out(parts, training)
    return None


def _written_out(parts: Standardized, training: bool) -> Norm | None:
    x, shape = parts.x, parts.x.shape or ()
    now = [sides(peeled(each))[training] for each in (parts.mean, parts.variance)]
    mean, variance = (array(peeled(each)) for each in now)
    spread = ((1,) * len(shape) + (parts.mean.shape or ()))[-len(shape) :]
    for axis in (-1, 1) if len(shape) > 1 else ():
        norm, channels = Norm(x, axis, parts.epsilon, parts.gamma, parts.beta), shape[axis]
        if mean and variance and channels and spread[axis] == channels:
            if math.prod(mean.shape) == math.prod(variance.shape) == channels:
                return replace(norm, moving=(mean.reshaped(channels), variance.reshaped(channels)))
        elif moment_axes(x, *now) == tuple(i for i in range(len(shape)) if i != axis % len(shape)):
            return replace(norm, batch=(now[0], now[1]))
    return None


def _affine(
    gamma: Value | None, beta: Value | None, x: Value, axes: tuple[int, ...]
) -> tuple[dict[str, Any], dict[str, Stored]] | None:
    """The settings and weights for a scale and an offset. A fused op is given ones and zeros."""
    weights = {}
    for key, value, idle in (("gamma", gamma, 1), ("beta", beta, 0)):
        if value is not None and number(value) != idle:
            if (stored := laid_along(value, x, axes)) is None:
                return None
            weights[key] = stored
    return {"center": "beta" in weights, "scale": "gamma" in weights}, weights


def batch_norm(op: Op, context: Context) -> Layer | None:
    if not (resting := _norm(op, False, context)) or not (active := _norm(op, True, context)):
        return None
    same = replace(active, moving=resting.moving, batch=resting.batch, fused=resting.fused)
    x, axis, rank = active.x, active.axis, len(active.x.shape or ())
    like, along = (active.fused.inputs[1], -1) if active.fused else (x, axis)
    affine = _affine(active.gamma, active.beta, like, (along,))
    if same != resting or affine is None or (resting.batch and active.moving):
        return None
    settings, weights = affine
    settings = {"axis": axis, "epsilon": active.epsilon, **settings}
    moving, writes, kind = resting.moving, frozenset[str](), "BatchNormalization"
    if active.batch:
        updates = [context.averages.get(peeled(each)) for each in active.batch]
        if updates[0] and updates[1]:
            settings["momentum"] = updates[0].momentum
            moving = moving or (updates[0].variable, updates[1].variable)
            writes = updates[0].writes | updates[1].writes
        elif active.fused and (factor := active.fused.attrs["exponential_avg_factor"]) != 1:
            settings["momentum"] = round(1 - factor, 7)
        if active.fused:
            kind = "compat.BatchNormalization"
            settings |= {} if rank == 4 else {"fused": True}
    if moving:
        weights |= {"moving_mean": moving[0], "moving_variance": moving[1]}
    switched = resting.moving and active.batch
    arguments = {} if switched else context.forced(training=bool(active.batch))
    return Layer(kind, settings, [x], weights, arguments, writes=writes)


def layer_norm(op: Op, context: Context) -> Layer | None:
    """Statistics of each example alone."""
    if not (found := standardized(op)):
        return None
    x, axes = found.x, moment_axes(found.x, found.mean, found.variance)
    if not axes or 0 in axes or len(found.mean.shape or ()) != (rank := len(x.shape or ())):
        return None
    choices: list[tuple[str, dict[str, Any], tuple[int, ...]]] = []
    if axes == tuple(range(1, rank - 1)):
        choices.append(("GroupNormalization", {"groups": -1}, (-1,)))
    choices.append(
        ("LayerNormalization", {"axis": -1 if axes == (rank - 1,) else list(axes)}, axes)
    )
    if axes == tuple(range(1, rank)):
        choices.append(("GroupNormalization", {"groups": 1}, (-1,)))
    for kind, settings, along in choices:
        if affine := _affine(found.gamma, found.beta, x, along):
            return Layer(kind, {**settings, "epsilon": found.epsilon, **affine[0]}, [x], affine[1])
    return None


def group_norm(op: Op, context: Context) -> Layer | None:
    """The channels are cut into groups, normalized and joined again, with gamma before or after."""
    inner: Value = op
    gamma = beta = None
    match biased(op, context):
        case Op("Mul", both), _:
            inner, gamma, beta = both[0], both[1], op.inputs[1]
    match inner:
        case Op("Reshape", [grouped, _]) if found := standardized(grouped):
            x, shape = peeled(found.x, ["Reshape"]), found.x.shape or ()
        case _:
            return None
    rank, axes = len(shape), moment_axes(found.x, found.mean, found.variance)
    if (
        axes != (*range(1, rank - 2), rank - 1)
        or not same_shape(x, op)
        or len(op.shape or ()) != rank - 1
    ):
        return None
    if gamma is not None:
        affine = None if found.gamma or found.beta else _affine(gamma, beta, x, (-1,))
    else:
        affine = _affine(found.gamma, found.beta, found.x, (-2, -1))
    if affine is None:
        return None
    weights = {key: each.reshaped(math.prod(each.shape)) for key, each in affine[1].items()}
    settings = {"groups": shape[-2], "epsilon": found.epsilon, **affine[0]}
    return Layer("GroupNormalization", settings, [x], weights)

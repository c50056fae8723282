"""Dropout, and noise that is added in training."""

from copy import replace
from dataclasses import dataclass
from typing import Any

from tfparity.graph.simplify.modes import sides
from tfparity.graph.simplify.sizes import dimensions, same_shape
from tfparity.graph.simplify.values import Input, Literal, Op, Value
from tfparity.model.blocks import Layer, Unknown
from tfparity.model.context import Context
from tfparity.model.idioms.terms import either_way, number, peeled, scaled

UNIFORM = ("RandomUniform", "StatelessRandomUniformV2")
NORMAL = ("RandomStandardNormal", "StatelessRandomNormalV2")
type Share = float | Unknown


@dataclass(frozen=True)
class Dropped:
    x: Value
    draws: Op
    mask: Value  # the draws, in the shape in which they meet `x`
    rate: Share
    always: bool  # whether it also drops in inference


def dropped(op: Value) -> Dropped | None:
    match op:
        case Op("ByMode", [x, noisy]):
            found = dropped(noisy)
            same = found and (
                x in (found.x, sides(found.x)[0]) or number(x) == number(found.x) == 1
            )
            return replace(found, always=False) if found and same else None
        case Op("SelectV2", [mask, grown, zero]) if number(zero) == 0:
            pairs = [(grown, mask)]
        case _:
            pairs = either_way(op, "Mul")
    for grown, mask in pairs:
        if not (drawn := _mask(mask)):
            continue
        noise, threshold, is_keep = drawn
        off, rate = (_share(side, complement=is_keep) for side in sides(threshold))
        match grown:
            case Op("RealDiv" | "Mul" as kind, [x, by]) if rate is not None:
                if _makes_up(rate, sides(by)[1], divides=kind == "RealDiv"):
                    shaped = noise if peeled(mask) is mask else mask
                    return Dropped(x, noise, shaped, rate, off != 0)
    return None


def _mask(mask: Value) -> tuple[Op, Value, bool] | None:
    """The draws, the threshold, and whether that is the share to keep."""
    match peeled(mask, ("Cast", "Reshape")):
        case Op("Floor", [Op("Add", [Op(kind) as noise, keep])]) if kind in UNIFORM:
            return noise, keep, True
        case Op("GreaterEqual", [Op(kind) as noise, rate]) if kind in UNIFORM:
            return noise, rate, False
    return None


def _share(value: Value, *, complement: bool) -> Share | None:
    match peeled(value, ("Cast", "Reshape", "Squeeze")):
        case Literal(float(share)):
            return round(1 - share if complement else share, 7)
        case Input(name):
            return Unknown(name, complement)
        case Op("Sub", [Literal(1), other]):
            return _share(other, complement=not complement)
    return None


def _makes_up(rate: Share, by: Value, *, divides: bool) -> bool:
    """Whether what is kept is scaled by 1 / (1 - rate)."""
    match by:
        case Op("RealDiv", [Literal(1), keep]) if not divides:
            return _makes_up(rate, keep, divides=True)
        case Literal(float(factor)) if factor and isinstance(rate, float):
            return abs((factor if divides else 1 / factor) + rate - 1) < 1e-6
    return divides and _share(by, complement=True) == rate


def dropout(op: Op, context: Context) -> Layer | None:
    if not (found := dropped(op)):
        return None
    arguments = context.forced(training=True) if found.always else {}
    own, wanted = dimensions(found.mask), dimensions(found.x)
    usual = {"rate": found.rate, **_shared_seed(found.draws, context)}
    if own is None or wanted is None or found.mask.shape == found.x.shape or own == wanted:
        return Layer("Dropout", usual, [found.x], arguments=arguments)
    sizes = ((1,) * len(wanted) + (found.mask.shape or ()))[-len(wanted) :]
    shape = tuple(1 if size == 1 else None for size in sizes)
    if len(shape) > 2 and shape == (None, *[1] * (len(shape) - 2), None):
        kind, settings = f"SpatialDropout{len(shape) - 2}D", {}
    else:
        kind, settings = "Dropout", {"noise_shape": shape} if 1 in shape else {}
    return Layer(kind, usual | settings, [found.x], arguments=arguments)


def _shared_seed(draws: Op, context: Context) -> dict[str, Any]:
    """Two ops with the same seeds draw the same masks, and so do two layers."""
    seeds = draws.attrs.get("seed"), draws.attrs.get("seed2")
    same = [op for op in context.draws if (op.attrs.get("seed"), op.attrs.get("seed2")) == seeds]
    return {"seed": abs(seeds[1] or seeds[0] or 0)} if any(seeds) and len(same) > 1 else {}


def gaussian_noise(op: Op, context: Context) -> Layer | None:
    clean, noisy = sides(op)
    for x, noise in either_way(noisy, "Add") if clean is not noisy else ():
        match scaled(noise):
            case Op(kind) as draws, deviation if kind in NORMAL and x is clean:
                if same_shape(draws, x) and 0 < deviation <= 1:
                    return Layer("GaussianNoise", {"stddev": deviation}, [x])
    return None

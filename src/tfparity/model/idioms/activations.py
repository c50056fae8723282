"""Activations, as single ops and written out."""

import math
from collections import Counter

from tfparity.graph.simplify.literals import axes_of
from tfparity.graph.simplify.values import Literal, Op, Value
from tfparity.model.blocks import Layer
from tfparity.model.context import Context
from tfparity.model.idioms.terms import array, either_way, factors, laid_along, near, peeled, scaled

NAMES = {
    "Relu": "relu", "Relu6": "relu6", "Elu": "elu", "Selu": "selu", "Sigmoid": "sigmoid",
    "Tanh": "tanh", "Softplus": "softplus", "Softsign": "softsign", "Softmax": "softmax",
    "LogSoftmax": "log_softmax",
}  # fmt: skip
SELU_ALPHA, SELU_SCALE = 1.6732632, 1.050701


def named(op: Value) -> tuple[str, Value] | None:
    """An activation that has a name, and its input."""
    match op:
        case Op(kind, [x]) if kind in NAMES:
            return NAMES[kind], x
        case Op(
            "RealDiv", [Op("Exp", [x]) as powers, Op("Sum", [summed, axes], {"keep_dims": True})]
        ):
            if summed is powers and axes_of(axes, x) == (len(x.shape or ()) - 1,):
                return "softmax", _unshifted(x, axes)
        case Op("RealDiv", [Literal(1), Op("Add", [Op("Exp", [Op("Neg", [x])]), Literal(1)])]):
            return "sigmoid", x
        case (
            Op("Maximum", [Op("Minimum", [line, Literal(1)]), Literal(0)])
            | Op("Minimum", [Op("Maximum", [line, Literal(0)]), Literal(1)])
            | Op("ClipByValue", [line, Literal(0), Literal(1)])
        ):
            match line:
                case Op("Add", [Op("Mul", [x, Literal(0.2)]), Literal(0.5)]):
                    return "compat.hard_sigmoid", x
        case Op(
            "Mul", [Op("Add", [Op("Maximum", [low, Literal(-2.5)]), Literal(2.5)]), Literal(0.2)]
        ):
            match low:
                case Op("Minimum", [x, Literal(2.5)]):
                    return "compat.hard_sigmoid", x
        case Op("Mul", [inner, Literal(float(scale))]) if near(scale, SELU_SCALE) and (
            elu := _elu(inner)
        ):
            return ("selu", elu[0]) if near(elu[1], SELU_ALPHA) else None
        case Op("Mul" | "RealDiv"):
            return _gated(op)
    return None


def _elu(op: Value) -> tuple[Value, float] | None:
    """The input and alpha of an ELU, as Keras 2 writes it."""
    match op:
        case Op("SelectV2", [Op("Greater", [x, Literal(0)]), Op("Elu", [same]) as elu, below]):
            inner, alpha = scaled(below)
            return (x, alpha) if same is x and inner is elu else None
    return None


def _unshifted(x: Value, axes: Value) -> Value:
    """A softmax takes the largest score off first, which changes nothing."""
    match x:
        case Op("Sub", [scores, largest]):
            match peeled(largest, ["StopGradient"]):
                case Op("Max", [same, along], {"keep_dims": True}) if (same, along) == (
                    scores,
                    axes,
                ):
                    return scores
    return x


def _gated(op: Op) -> tuple[str, Value] | None:
    """x times a function of x."""
    for gate in factors(op)[0]:
        if found := _gate(gate):
            name, x, factor = found
            parts, total = factors(op, x)
            if Counter(parts) == Counter([x, gate]) and near(total, factor):
                return name, x
    match scaled(op):
        case Op("Relu6", [Op("Add", [x, Literal(3)])]), factor if near(factor, 1 / 6):
            return "hard_sigmoid", x
    return None


def _gate(gate: Value) -> tuple[str, Value, float] | None:
    match gate:
        case Op("Sigmoid", [x]):
            return "silu", x, 1
        case Op("Tanh", [Op("Softplus", [x])]):
            return "mish", x, 1
        case Op("Relu6", [Op("Add", [x, Literal(3)])]):
            return "hard_silu", x, 1 / 6
        case Op("Add", [Op("Erf", [inner]), Literal(1)]) if near(scaled(inner)[1], 0.5**0.5):
            return "gelu", scaled(inner)[0], 0.5
        case Op("Erfc", [inner]) if near(scaled(inner)[1], -(0.5**0.5)):
            return "gelu", scaled(inner)[0], 0.5
        case Op("Add", [Op("Tanh", [inner]), Literal(1)]):
            total, factor = scaled(inner)
            for x, cube in either_way(total, "Add") if near(factor, math.sqrt(2 / math.pi)) else ():
                match factors(cube, x):
                    case [Op("Pow", [base, Literal(3)])], 0.044715 if base is x:
                        return "gelu_tanh", x, 0.5
                    case [Op("Square", [a]), b], 0.044715 if a is b is x:
                        return "gelu_tanh", x, 0.5
                    case [b, Op("Square", [a])], 0.044715 if a is b is x:
                        return "gelu_tanh", x, 0.5
    return None


def activation(op: Op, context: Context) -> Layer | None:
    match named(op), op:
        case ("gelu_tanh", x), _:
            return Layer("ops.gelu", {"approximate": True}, [x])
        case _ if op in context.finishing_losses:  # it reads better as a part of their formula
            return None
        case (name, x), _:
            return Layer("Activation", {"activation": name}, [x])
        case _, Op("LeakyRelu", [x], {"alpha": slope}) if slope >= 0:
            return Layer("LeakyReLU", {"negative_slope": slope}, [x])
        case _, Op("SelectV2") if elu := _elu(op):
            return Layer("ELU", {"alpha": elu[1]}, [elu[0]])
        case _, Op("Minimum", [Op("Relu", [x]), Literal(float(most))]) if most > 0:
            return Layer("ReLU", {"max_value": most}, [x])
    return None


def leaky(op: Op, context: Context) -> Layer | None:
    """A ReLU with a slope below zero, which is a number or is learnt."""
    for x, slope, factor in _slopes(op):
        if not slope and 0 < factor < 1:
            return Layer("LeakyReLU", {"negative_slope": round(factor, 7)}, [x])
        stored, rank = array(slope[0]) if len(slope) == 1 else None, len(x.shape or ())
        if stored and near(factor, 1) and len(stored.shape) <= rank > 1:
            shape = ((1,) * rank + stored.shape)[1 - rank :]
            own = tuple(axis for axis, size in enumerate(shape, 1) if size > 1)
            if alpha := laid_along(slope[0], x, own):
                shared = [axis for axis in range(1, rank) if axis not in own]
                weights = {"alpha": (array(peeled(slope[0])) or alpha).reshaped(*shape)}
                return Layer("PReLU", {"shared_axes": shared or None}, [x], weights)
    return None


def _slopes(op: Op) -> list[tuple[Value, list[Value], float]]:
    """Each reading of an op as x above zero, and as x times some factors and a number below."""
    found: list[tuple[Value, list[Value], float]] = []
    for x, other in either_way(op, "Maximum"):
        parts, factor = factors(other, x)
        found += [(x, [], factor)] if parts == [x] else []
    pairs = [(*pair, 1) for pair in either_way(op, "Add")]
    for first, other, sign in [(op.inputs[0], op.inputs[1], -1)] if op.type == "Sub" else pairs:
        match first, scaled(first), scaled(other):
            case Op("Relu", [x]) | Op("Maximum", [x, Literal(0)]), _, _:
                parts, factor = factors(other, x)
                for part in parts:
                    if times := _below_zero(part, x):
                        rest = [each for each in parts if each is not part]
                        found.append((x, rest, sign * factor * times))
            case _, (x, above), (Op("Abs", [same]), more) if same is x:
                found += [(x, [], above - sign * more)] if near(above + sign * more, 1) else []
    return found


def _below_zero(part: Value, x: Value) -> int:
    """The multiple of min(x, 0) that a value is, or 0."""
    match part:
        case Op("Minimum", [same, Literal(0)]) if same is x:
            return 1
        case Op("Relu", [Op("Neg", [same])]) if same is x:
            return -1
        case Op("Sub", [same, Op("Abs", [again])]) if same is again is x:
            return 2
    return 0

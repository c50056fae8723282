"""Learning rates: a number, a value that was fed, a stock schedule or a formula."""

import math
from typing import Any

from tfparity.graph.original import Recipe
from tfparity.graph.simplify.running import run
from tfparity.graph.simplify.stored import Stored
from tfparity.graph.simplify.values import (
    Input,
    Literal,
    Op,
    Value,
    ops_of,
    stored_in,
    walk,
    with_bodies,
)
from tfparity.model.blocks import Unknown
from tfparity.model.training.objectives import rounded
from tfparity.model.training.regime import Formula

STOCK = "optimizers.schedules"
STEPWISE = {"Cond", "Item", "Cast", "SelectV2", "LogicalAnd", "LogicalNot", "LessEqual", "Greater"}


def number(value: Value) -> float | Unknown | None:
    """A setting that stays as it is while the model trains. A variable has its saved value."""
    match value:
        case Op("ByMode", [_, x]) | Op("Cast", [x], dtype="float32" | "float64"):
            return number(x)
        case Input(name):
            return Unknown(name)
        case Literal(float(x) | int(x)):
            return x
    leaves = [each for each in walk([value]) if isinstance(each, Input | Stored)]
    if all(isinstance(each, Stored) and each.arrays for each in leaves):
        return rounded(float(run([value], {}, "training")[0]))
    return None


def schedule(rate: Value, counters: set[str]) -> float | Unknown | Recipe | Formula | None:
    """`counters` are the variables that each step changes."""
    steps = [each for each in stored_in(ops_of([rate])) if each.name in counters]
    if not steps:
        return number(rate)
    if len(steps) > 1:
        return None
    return _Schedules(steps[0]).find(rate) or Formula(rate, steps[0])


class _Schedules:
    def __init__(self, step: Stored) -> None:
        self.step = step

    def find(self, rate: Value) -> Recipe | None:
        idioms = [self.exponential, self.inverse_time, self.polynomial, self.cosine]
        found = (idiom(rate) for idiom in (*idioms, self.warm_up, self.piecewise))
        complete = (each for each in found if each and None not in (each.settings or {}).values())
        return next(complete, None)

    def number(self, value: Value) -> float | Unknown | None:
        return None if self.step in walk([value]) else number(value)

    def is_step(self, value: Value) -> bool:
        while isinstance(value, Op) and value.type == "Cast":
            value = value.inputs[0]
        return value == self.step

    def periods(self, value: Value) -> dict[str, Any] | None:
        """The settings of `step / decay_steps`, which may be rounded down."""
        match value:
            case Op("Floor", [x]) if settings := self.periods(x):
                return settings | {"staircase": True}
            case Op("RealDiv", [x, Literal(length)]) if self.is_step(x):
                return {"decay_steps": _whole(length)}
        return {"decay_steps": 1} if self.is_step(value) else None

    def progress(self, value: Value) -> int | float | None:
        """The length in `min(step, length) / length`."""
        match value:
            case Op("RealDiv", [Op("Minimum", [x, Literal(limit)]), Literal(length)]):
                return _whole(length) if self.is_step(x) and limit == length else None
        return None

    def exponential(self, rate: Value) -> Recipe | None:
        match rate:
            case Op("Mul", [Op("Pow", [Literal(decay), x]), start]) | Op(
                "Mul", [start, Op("Pow", [Literal(decay), x])]
            ) if periods := self.periods(x):
                settings = {"initial_learning_rate": self.number(start), "decay_rate": decay}
                return Recipe(f"{STOCK}.ExponentialDecay", settings | periods)
        return None

    def inverse_time(self, rate: Value) -> Recipe | None:
        match rate:
            case Op("RealDiv", [start, Op("Add", [Op("Mul", [x, Literal(decay)]), Literal(1)])]):
                if periods := self.periods(x):
                    settings = {"initial_learning_rate": self.number(start), "decay_rate": decay}
                    return Recipe(f"{STOCK}.InverseTimeDecay", settings | periods)
        return None

    def polynomial(self, rate: Value) -> Recipe | None:
        end, power = 0.0, 1.0
        match rate:
            case Op("Add", [x, Literal(end)]):
                rate = x
        match rate:
            case Op("Mul", [left, Literal(span)]):
                match left:
                    case Op("Pow", [x, Literal(power)]):
                        left = x
                    case Op("Square" | "Sqrt" as kind, [x]):
                        left, power = x, 2.0 if kind == "Square" else 0.5
                match left:
                    case Op("Sub", [Literal(1), x]):
                        settings = {
                            "initial_learning_rate": rounded(span + end),
                            "decay_steps": self.progress(x),
                            "end_learning_rate": end,
                            "power": power,
                        }
                        return Recipe(f"{STOCK}.PolynomialDecay", settings)
        return None

    def cosine(self, rate: Value) -> Recipe | None:
        alpha = 0.0
        match rate:
            case Op("Mul", [share, Literal(start)]):
                match share:
                    case Op("Add", [Op("Mul", [x, Literal(rest)]), Literal(alpha)]):
                        share = x if math.isclose(rest + alpha, 1, rel_tol=1e-6) else share
                match share:
                    case Op("Mul", [Op("Add", [Op("Cos", [angle]), Literal(1)]), Literal(0.5)]):
                        match angle:
                            case Op("Mul", [x, Literal(3.1415927)]):
                                settings = {"decay_steps": self.progress(x), "alpha": alpha}
                                settings["initial_learning_rate"] = start
                                return Recipe(f"{STOCK}.CosineDecay", settings)
        return None

    def warm_up(self, rate: Value) -> Recipe | None:
        """BERT's: `(1 - warming) * after + warming * peak * step / steps`."""
        match rate:
            case Op("Add", [Op("Mul", [Op("Sub", [Literal(1), flag]), after]), Op("Mul", rising)]):
                match flag, rising:
                    case Op("Cast", [Op("Less", [x, Literal(steps)])]), [
                        same,
                        Op("Mul", [share, Literal(peak)]),
                    ] if same is flag and self.is_step(x):
                        if self.periods(share) == {"decay_steps": steps}:
                            settings = {"learning_rate": peak, "warmup_steps": steps}
                            return Recipe("compat.WarmUp", settings | {"after": self.find(after)})
        return None

    def piecewise(self, rate: Value) -> Recipe | None:
        """`tf.case` nests one branch in the next, so the values are read off at the boundaries."""
        ops = with_bodies(ops_of([rate]))
        tests = [op for op in ops if op.type in ("LessEqual", "Greater")]
        limits = [op.inputs[1] for op in tests if self.is_step(op.inputs[0])]
        edges = [limit.value for limit in limits if isinstance(limit, Literal)]
        if not tests or len(edges) < len(tests) or any(op.type not in STEPWISE for op in ops):
            return None
        edges = sorted(set(edges))
        values = [run([rate], {self.step: at}, "training")[0] for at in (*edges, edges[-1] + 1)]
        settings = {"boundaries": edges, "values": [rounded(float(value)) for value in values]}
        return Recipe(f"{STOCK}.PiecewiseConstantDecay", settings)


def _whole(length: float) -> int | float:
    return int(length) if length == int(length) else length

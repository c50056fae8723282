"""What the rules share."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from tfparity.checking.report import Finding
from tfparity.checking.stages.evidence import Evidence
from tfparity.checking.stages.judging import judged_probe
from tfparity.checking.stages.runs import SMALL
from tfparity.checking.stages.stepping import Steering, Step
from tfparity.graph.flow import Array, Flow, Node, node_name
from tfparity.measure import norm

UNKNOWN = "cause unknown"


def at_loss(evidence: Evidence, cause: str, fix: str, difference: str | None = None) -> Finding:
    return Finding("loss", None, cause, fix, difference, node_name(evidence.loss))


def at_update(evidence: Evidence, cause: str, fix: str, difference: str | None = None) -> Finding:
    return Finding("update", None, cause, fix, difference, evidence.group.trained.write.name)


def factor_between(y: Array, x: Array, misfit: float = 0.01) -> float | None:
    """The number c, other than 0, for which y = c x, if there is one."""
    factor = float(np.vdot(x, y) / np.vdot(x, x)) if x.any() else 0.0
    return factor if factor and x.size > 1 and norm(y - factor * x) < misfit * norm(y) else None


def constants_near(flow: Flow, nodes: Iterable[Node]) -> list[float]:
    """The numbers that these ops are given, as attributes or through arithmetic on constants."""
    found: list[float | None] = []
    for node in nodes:
        found += [node.setting(k) for k in sorted(node.attr) if node.attr[k].HasField("f")]
        near = flow.nearby(node, flow.parents, 12)
        found += [flow.scalar(other.output) for other in near if other.op == "Const"]
    return list(dict.fromkeys(value for value in found if value is not None))


def update_constants(evidence: Evidence) -> list[float]:
    """The numbers in TF1's update of one weight."""
    flow, state = evidence.rig.old.runner.flow, evidence.rig.old.state
    gradients = {node_name(each.gradient) for each in evidence.stepper.trained.values()}
    names = flow.upstream([evidence.group.trained.write.name], gradients)
    names -= {*evidence.optimizers.numbers}
    held = (state[name] for name in names if name in state and not state[name].shape)
    numbers = {float(str(value)) for value in held if value.dtype.kind == "f"}
    return sorted(filter(None, {*numbers, *(flow.scalar(f"{name}:0") for name in names)}))


def small_step(evidence: Evidence, gradients: float) -> Step | None:
    """A first step from small weights, in whose rounding no change is lost."""
    optimizers, rig = evidence.optimizers, evidence.rig
    state = optimizers.start_fresh(rig.revealing_state)
    try:
        return judged_probe(evidence.stepper, rig.batch(0), state, Steering(gradients, SMALL))
    finally:
        optimizers.fresh.restore()


@contextmanager
def changed(things: Iterable[Any], settings: dict[str, Any]) -> Iterator[None]:
    """Give these attributes other values for a while."""
    with ExitStack() as stack:
        for thing in things:
            for name, value in settings.items():
                if name in vars(thing) or (name == "trainable" and hasattr(thing, name)):
                    stack.callback(setattr, thing, name, getattr(thing, name))
                    setattr(thing, name, value)
        yield

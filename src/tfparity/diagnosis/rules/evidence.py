"""What the rules share."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tfparity.checking.report import Finding, Stage
from tfparity.checking.sides import Sides
from tfparity.diagnosis.divergence import Divergence
from tfparity.graph.flow import Array, Flow, Node, node_name
from tfparity.graph.training import Trained
from tfparity.measure import gap, norm, peak
from tfparity.ports.port import is_library_object
from tfparity.ports.tracing import Call

if TYPE_CHECKING:
    from tfparity.checking.stages.optimizers import Optimizers
    from tfparity.checking.stages.stepping import Step, Stepper

UNKNOWN = "cause unknown"


@dataclass
class Evidence:
    """What the rules of the training stages get to look at, beside the step that failed."""

    sides: Sides
    stepper: Stepper
    optimizers: Optimizers
    steps: list[tuple[str, Step]]  # each with the name of its run

    def first_failure(self, stage: Stage) -> Step | None:
        return next((step for _, step in self.steps if step.failing(stage)), None)

    @property
    def main(self) -> Trained:
        """How TF1 trains a typical weight."""
        assert self.sides.training is not None
        return self.sides.training.main

    def failing(self, step: Step, stage: Stage) -> list[int]:
        """The weights that differ, from the input on."""
        return self.in_flow_order(step.failing(stage))

    def run_of(self, step: Step) -> str:
        return next(name for name, other in self.steps if other is step)

    def changes(self, step: Step, index: int) -> tuple[Array, Array]:
        """What the step added to a weight, in TF1 and in the port."""
        before = self.sides.pairing.links[index].value(step.state)
        return step.tf1.weights[index] - before, step.port.weights[index] - before

    def in_flow_order(self, indices: Iterable[Any]) -> list[int]:
        weights = [index for index in indices if isinstance(index, int)]
        return sorted(weights, key=lambda index: self.sides.ported[index].position)


def at_weight(
    sides: Sides, stage: Stage, index: int, cause: str, fix: str, difference: str | None = None
) -> Finding:
    """A finding about a weight's layer. In `cause` and `fix`, LAYER stands for its name."""
    layer, link = sides.layer_of(index), sides.pairing.links.get(index)
    name = f"`{layer.name if layer else sides.weights[index].path}`"
    return Finding(
        stage,
        layer and layer.name,
        cause.replace("LAYER", name),
        fix.replace("LAYER", name),
        difference,
        link.originals[0].name if link else None,
        layer and sides.port.source(layer),
    )


def at_loss(evidence: Evidence, cause: str, fix: str, difference: str | None = None) -> Finding:
    return Finding("loss", None, cause, fix, difference, node_name(evidence.stepper.loss))


def at_update(evidence: Evidence, cause: str, fix: str, difference: str | None = None) -> Finding:
    return Finding("update", None, cause, fix, difference, evidence.main.write.name)


def at_call(
    divergence: Divergence,
    call: Call | None,
    cause: str,
    fix: str,
    difference: str | None = None,
    tf1_op: str | None = None,
) -> Finding:
    """A forward finding. In `cause` and `fix`, LAYER stands for the name of the layer."""
    name = f"`{call.layer.name}`" if call else "the port"
    nearest = [*(node.name for node in divergence.tf1.telling(1)), *divergence.tf1.before]
    tf1_op = tf1_op or next(iter(nearest), None)
    return Finding(
        "forward",
        call.layer.name if call else None,
        cause.replace("LAYER", name),
        fix.replace("LAYER", name),
        difference,
        tf1_op and node_name(tf1_op),
        _line(divergence, call),
    )


def _line(divergence: Divergence, call: Call | None) -> str | None:
    """In the user's own layer, the line of the op. Otherwise the line that made the layer."""
    trace = divergence.trace
    if call is None or not is_library_object(call.layer):
        for node in divergence.port.telling(1):
            if trace.maker(node) is call and trace.line(node):
                return trace.line(node)
    return (divergence.sides.port.source(call.layer) or call.line) if call else None


def close(a: Array, b: Array) -> bool:
    """Whether two arrays hold the same numbers in the same order, whatever their shapes."""
    return a.size == b.size and gap(a.ravel(), b.ravel()) <= 1e-5 * peak(a)


def factor_between(y: Array, x: Array) -> float | None:
    """The number c, other than 0, for which y = c x, if there is one."""
    factor = float(np.vdot(x, y) / np.vdot(x, x)) if x.any() else 0.0
    return factor if factor and x.size > 1 and norm(y - factor * x) < 0.01 * norm(y) else None


def constants_near(flow: Flow, nodes: Iterable[Node]) -> list[float]:
    """The numbers that these ops are given, as attributes or through arithmetic on constants."""
    found: list[float | None] = []
    for node in nodes:
        found += [node.setting(k) for k in sorted(node.attr) if node.attr[k].HasField("f")]
        near = flow.nearby(node, flow.parents, 12)
        found += [flow.scalar(other.output) for other in near if other.op == "Const"]
    return list(dict.fromkeys(value for value in found if value is not None))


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


def show(value: Any) -> str:
    """A value as one writes it in an argument."""
    if isinstance(value, float):
        return f"{value:.6g}".replace("e-0", "e-")
    return f'"{value}"' if isinstance(value, str) else str(value)

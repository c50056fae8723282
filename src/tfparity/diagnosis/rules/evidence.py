"""What the rules share."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from tfparity.checking.report import Finding
from tfparity.checking.stages.evidence import Evidence
from tfparity.diagnosis.divergence import Divergence
from tfparity.graph.flow import Array, Flow, Node, node_name
from tfparity.measure import gap, norm, peak
from tfparity.ports.port import is_library_object
from tfparity.ports.tracing import Call

UNKNOWN = "cause unknown"


def at_loss(evidence: Evidence, cause: str, fix: str, difference: str | None = None) -> Finding:
    return Finding("loss", None, cause, fix, difference, node_name(evidence.loss))


def at_update(evidence: Evidence, cause: str, fix: str, difference: str | None = None) -> Finding:
    return Finding("update", None, cause, fix, difference, evidence.group.trained.write.name)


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
    return (divergence.rig.port.code.source(call.layer) or call.line) if call else None


def close(a: Array, b: Array) -> bool:
    """Whether two arrays hold the same numbers in the same order, whatever their shapes."""
    return a.size == b.size and gap(a.ravel(), b.ravel()) <= 1e-5 * peak(a)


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

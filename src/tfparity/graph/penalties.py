"""The terms of a loss that depend on the weights alone.

Real weight decay can be a millionth of the loss. A wrong coefficient then hides in the rounding of
the total, so the penalty is also compared by itself.
"""

from collections.abc import Iterable

from tfparity.graph.flow import ADDS, Flow, Node

SUMS = ADDS | {"Identity", "Sum", "Cast", "Pack"}
REDUCTIONS = ("L2Loss", "Sum", "Mean")


def penalty_terms(
    flow: Flow, loss: str, outputs: list[str], inputs: Iterable[str], weights: Iterable[str]
) -> list[str] | None:
    """None if some penalty is not simply added to the loss."""
    data = flow.downstream(inputs)
    of_weights = flow.downstream(weights) - data

    def terms_of(node: Node) -> list[Node]:
        return flow.parents(node) if node.op in SUMS and node.name in data else []

    terms = [node for node in flow.walk([loss], terms_of) if node.name in of_weights]
    found = [node.output for node in terms]
    others = (flow.upstream([loss]) & of_weights) - flow.upstream([*found, *outputs])
    if any(flow[name].op in REDUCTIONS for name in others) or not all(map(flow.fetchable, terms)):
        return None
    return found

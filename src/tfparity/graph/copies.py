"""Tell apart the copies of a network in one graph: for targets, for inference, or for fakes."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from tfparity.graph.flow import COPIES, VARIABLES, Flow, Node, ops
from tfparity.graph.runner import GraphRunner
from tfparity.graph.weights import Weight

FOLLOWS = re.compile(r"(?i)(^|[/_])(target|targ|oldpi|old)($|[/_\d])")
BLENDS = COPIES | ops("Add AddV2 Sub Mul")


def followers(runner: GraphRunner, kernels: list[Weight]) -> set[str]:
    """The kernels that only copy others, as a target network's do."""
    flow, parts = runner.flow, {part: weight for weight in kernels for part in weight.parts}
    found = {weight.name for weight in kernels if FOLLOWS.search(weight.name)}
    for write in flow.nodes.values():
        if write.op.startswith("Assign"):
            behind = flow.walk(
                write.inputs[1:], lambda n: flow.parents(n) if n.op in BLENDS else []
            )
            for name in (name for name in runner.written_by(write) if name in parts):
                sources = (node.name for node in behind if node.op in VARIABLES)
                if any(other != name and other in parts for other in sources):
                    found.add(parts[name].name)
    return found if len(found) < len(kernels) else set()


def sources_of(flow: Flow, marks: Mapping[str, Iterable[str]]) -> dict[str, int]:
    """For each node, a set of bits: one for each group of `marks` that has a node behind it."""
    found: dict[str, int] = defaultdict(int)
    for bit, names in enumerate(marks.values()):
        for name in names:
            found[name] |= 1 << bit
    for node in flow.in_order(flow.downstream(list(found))):
        for parent in flow.parents(node):
            found[node.name] |= found[parent.name]
    return found


def generator_end(flow: Flow, kernels: list[Weight], data: list[str]) -> Node | None:
    """The last product of a network whose results are judged beside real data, as in a GAN."""
    shared = [weight for weight in kernels if weight.uses[1:] and weight.role == "kernel"]
    shared = [weight for weight in shared if not any(map(flow.in_loop, weight.uses))]
    if not shared:
        return None
    behind = sources_of(flow, {w.name: [use.name for use in w.uses] for w in kernels})
    fed = sources_of(flow, {tensor: [flow[tensor].name] for tensor in data})
    for weight in shared:
        own = 1 << kernels.index(weight)
        for real in weight.uses[:4]:
            for fake in weight.uses[:4]:
                extra = behind[fake.name] & ~behind[real.name]
                again = any(behind[parent.name] & own for parent in flow.parents(fake))
                if (
                    extra
                    and real.op == fake.op
                    and not again
                    and not behind[real.name] & ~behind[fake.name]
                    and fed[real.name] & ~fed[fake.name]
                ):
                    before = flow.upstream([fake.name])
                    makers = [w for bit, w in enumerate(kernels) if extra >> bit & 1]
                    uses = [use.name for w in makers for use in w.uses if use.name in before]
                    return flow.in_order(uses)[-1]
    return None

"""Guess which tensors of a TF1 graph are its predictions."""

import re
from dataclasses import dataclass
from functools import cached_property

from tfparity.graph.copies import followers, generator_end, sources_of
from tfparity.graph.flow import ADDS, COPIES, RESHAPES, VARIABLES, Flow, Node, node_name, ops
from tfparity.graph.runner import GraphRunner
from tfparity.graph.weights import ACTIVATIONS, Weight

HEADS = ops("Softmax LogSoftmax Sigmoid")
COMPARISONS = ops(
    "Sub SquaredDifference Mul SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits"
)
LOSS_FUNCTIONS = re.compile("(?i)cross_?entropy|xentropy|(nce|sampled_softmax)_loss/")
# What may follow a network's last product and still be part of the network.
FINISHES = ADDS | COPIES | RESHAPES | ACTIVATIONS | ops("Sum Transpose DepthToSpace")


def self_comparisons(
    flow: Flow, loss: str, data: list[str], before: set[str], after: set[str]
) -> list[str]:
    """Where a loss holds a prediction against the input itself."""
    raw = flow.downstream(data) - after
    return [
        name
        for name in flow.upstream([loss]) & (after - before)
        if flow[name].op in COMPARISONS
        and any(parent.name in raw for parent in flow.parents(flow[name]))
    ]


@dataclass
class Predictions:
    """`candidates` are the nodes that follow a weight; `judged` ones also read a label."""

    runner: GraphRunner
    candidates: set[str]
    judged: set[str]
    loss: str | None
    kernels: list[Weight]
    data: list[str]

    @cached_property
    def likeliest(self) -> list[str]:
        """Each tensor that a port might give, the likeliest first."""
        found = self._signed or self._unsigned()
        return list(dict.fromkeys([*found, *self._logits(found)]))

    def chosen(self, outputs: list[str]) -> list[str]:
        """Those of them that the author meant. Each must have a kernel that the others lack."""
        if self._signed:
            return [tensor for tensor in outputs if tensor in self._signed]
        if self._generated:
            return outputs[:1]
        runner, flow = self.runner, self.runner.flow
        applies = (node for node in flow.nodes.values() if "Apply" in node.op)
        trained = {name for node in applies for name in runner.written_by(node)}
        idle = [trained and trained.isdisjoint(weight.parts) for weight in self.kernels]
        found, covered = outputs[:1], sum(1 << bit for bit, each in enumerate(idle) if each)
        for tensor in outputs:
            own = self._behind[node_name(tensor)]
            if own & ~covered and not own & self._copied and tensor not in found:
                found.append(tensor)
            covered |= own if tensor in found else 0
        return found

    @cached_property
    def _floats(self) -> set[str]:
        runner, flow = self.runner, self.runner.flow
        nodes = [flow[name] for name in self.candidates]
        nodes = [n for n in nodes if n.op not in VARIABLES and not runner.written_by(n)]
        floats = {
            node.name: runner.shape(node.output) for node in nodes if runner.gives_floats(node)
        }
        # A tensor's spread is often worked out for TensorBoard alone.
        totals = flow.downstream(name for name, shape in floats.items() if shape == [])
        logs = [node for node in flow.nodes.values() if "Summary" in node.op]
        logged = flow.upstream(node.name for node in logs) & totals
        wanted = flow.upstream(totals - logged - {node.name for node in logs})
        return {name for name, shape in floats.items() if shape != []} - (logged - wanted)

    @cached_property
    def _signed(self) -> list[str]:
        declared = self.runner.model.signature_outputs.values()
        return [tensor for tensor in declared if tensor and node_name(tensor) in self._floats]

    @cached_property
    def _behind(self) -> dict[str, int]:
        uses = {weight.name: [use.name for use in weight.uses] for weight in self.kernels}
        return sources_of(self.runner.flow, uses)

    @cached_property
    def _copied(self) -> int:
        names = followers(self.runner, self.kernels)
        return sum(1 << bit for bit, weight in enumerate(self.kernels) if weight.name in names)

    @cached_property
    def _generated(self) -> list[str]:
        last = generator_end(self.runner.flow, self.kernels, self.data) if self.loss else None
        return [self._finished(last).output] if last else []

    def _unsigned(self) -> list[str]:
        runner, flow, floats, behind = self.runner, self.runner.flow, self._floats, self._behind
        in_loss = flow.upstream([self.loss]) if self.loss else set()
        continued = flow.upstream(p.name for name in floats for p in flow.parents(flow[name]))
        continued |= flow.upstream(n.name for n in flow.nodes.values() if runner.written_by(n))
        ends, scored = [], []
        for node in flow.in_order(floats):
            readers = [reader for reader in flow.children(node) if reader.name in self.judged]
            if any(reader.name in in_loss or not self.loss for reader in readers):
                scored += self._before_loss(node)
            elif node.name not in in_loss and (
                node.name not in continued or _only_decided(flow, node)
            ):
                ends.append(self._outside_loss(node).output)
        if self.loss and not scored and not ends:
            scored = self._without_labels(in_loss)
        # What only a side term of the loss reads is seldom the prediction.
        sets = {behind[node_name(tensor)] for tensor in scored}
        lesser = {own for own in sets if any(own != other == own | other for other in sets)}
        scored.sort(key=lambda tensor: behind[node_name(tensor)] in lesser)

        # A head is likelier than a leftover, such as the unused final state of an RNN.
        ends.sort(key=lambda t: (flow.origin(t).op not in HEADS, -flow.position[flow[t].name]))
        heads = [tensor for tensor in ends if _is_head(flow, tensor)]
        twins = self._twins(scored[0], ends, in_loss) if scored else []
        found = [*self._generated, *heads, *twins, *scored] or ends
        # An end is no leftover if it follows from one of those, or has a kernel of its own.
        covered = flow.upstream(found)
        others = [weight for weight in self.kernels if covered.isdisjoint(weight.parts)]
        telling = flow.downstream([*heads, *scored, *(u.name for w in others for u in w.uses)])
        found = [*found, *(tensor for tensor in ends if node_name(tensor) in telling)]
        return sorted(found, key=lambda tensor: bool(behind[node_name(tensor)] & self._copied))

    def _twins(self, scored: str, ends: list[str], in_loss: set[str]) -> list[str]:
        """The ends of a second copy of the trained network, which was built for inference."""
        own = self._behind[node_name(scored)]
        last = [weight for bit, weight in enumerate(self.kernels) if own >> bit & 1][-1:]
        uses = [use.name for weight in last for use in weight.uses if use.name not in in_loss]
        after = self.runner.flow.downstream(uses)
        return [t for t in ends if node_name(t) in after and self._behind[node_name(t)] == own]

    def _without_labels(self, in_loss: set[str]) -> list[str]:
        """For a loss of similarities or distances: where all its kernels have been used."""
        every = self._behind[node_name(self.loss or "")]
        complete = (n for n in self._floats & in_loss if self._behind[n] == every)
        return [self._finished(node).output for node in self.runner.flow.in_order(complete)[:1]]

    def _finished(self, node: Node) -> Node:
        flow = self.runner.flow
        while True:
            readers = [
                n
                for n in flow.children(node)
                if n.name in self.candidates and "Summary" not in n.op
            ]
            ends_here = flow.origin(node.output, COPIES | RESHAPES).op in ACTIVATIONS
            if (
                len(readers) != 1
                or readers[0].op not in FINISHES
                or readers[0].name not in self._floats
            ):
                return node
            if ends_here and readers[0].op not in COPIES | RESHAPES:
                return node
            node = readers[0]

    def _outside_loss(self, node: Node) -> Node:
        while node.op in COPIES | RESHAPES and LOSS_FUNCTIONS.search(node.name):
            node = self.runner.flow[node.inputs[0]]
        return node

    def _before_loss(self, node: Node) -> list[str]:
        """A loss may merge the leading axes of a prediction, or clip it and take the logarithm."""
        flow, shape = self.runner.flow, self.runner.shape
        node = self._outside_loss(node)
        if flow.origin(node.output, COPIES | {"Neg"}).op == "Log":
            node = next((n for n in flow.nearby(node, flow.parents, 12) if n.op in HEADS), node)
        elif product := self._before_logarithm(node):
            return [self._finished(product).output]
        whole = shape(node.inputs[0]) or [] if node.op == "Reshape" else []
        if len(whole) > 2 and (shape(node.output) or [])[1:] == whole[-1:]:
            return [node.inputs[0], node.output]
        return [node.output]

    def _before_logarithm(self, node: Node) -> Node | None:
        """One number a row that took a logarithm, as a CRF's norm does, is a part of the loss."""
        flow = self.runner.flow
        if len(self.runner.shape(node.output) or ()) > 1:
            return None
        behind = flow.upstream([node.name])
        uses = [use.name for weight in self.kernels for use in weight.uses if use.name in behind]
        for last in flow.in_order(uses)[-1:]:
            if any(flow[name].op == "Log" for name in flow.downstream([last.name]) & behind):
                return last
        return None

    def _logits(self, outputs: list[str]) -> list[str]:
        """A port may stop short of a softmax, or of a sigmoid that the loss applies by itself."""
        found, flow = [], self.runner.flow
        for head in (flow.origin(tensor, COPIES | RESHAPES) for tensor in outputs):
            if head.op in HEADS:
                scored = any(n.name in self.judged for n in flow.children(flow[head.inputs[0]]))
                found += head.inputs[:1] if scored or head.op != "Sigmoid" else []
        return found


def _is_head(flow: Flow, tensor: str) -> bool:
    """Whether it is probabilities, or several of them side by side."""

    def parts(node: Node) -> list[Node]:
        if node.op in ("ConcatV2", "Pack"):
            return [flow[each] for each in node.inputs[: node.attr["N"].i]]
        return flow.parents(node)[:1] if node.op in COPIES | RESHAPES else []

    return all(node.op in HEADS for node in flow.walk([tensor], parts) if not parts(node))


def _only_decided(flow: Flow, node: Node) -> bool:
    """Whether nothing follows but a decision, such as an arg-max."""
    readers = [reader for reader in flow.children(node) if "_grad" not in reader.name]
    return bool(readers) and all(re.search("ArgMax|TopK|Greater|Round", n.op) for n in readers)

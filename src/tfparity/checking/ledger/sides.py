"""One side's raw graph as the ledger sees it: its tests, and what moves their operands."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from tfparity.checking.rig import Rig
from tfparity.graph.flow import SHAPE_READERS, VARIABLES, Flow, Node, node_name
from tfparity.graph.inputs import InputSpec
from tfparity.graph.noise import RANDOM
from tfparity.graph.taps import Taps, number_of
from tfparity.graph.weights import Weight
from tfparity.ports.tracing import Trace

type Mover = Literal["data", "weights", "noise", "sizes", "steps"]


@dataclass(eq=False)
class Side:
    is_old: bool
    flow: Flow
    taps: Taps
    ends: Sequence[str]
    specs: Sequence[InputSpec]  # of a batch's inputs, then of its labels
    entries: Mapping[str, int]  # the nodes where data enters, each with its place in `specs`
    weights: Mapping[str, list[Weight]]  # for each linked weight's node, what it is in TF1
    kernels: Mapping[str, list[Weight]]  # the same for the ops that use a kernel
    noise: Sequence[str]
    counters: Sequence[str]

    @cached_property
    def live(self) -> set[str]:
        """What the ends are computed from. An op that feeds only an `Assert` is not."""
        flow = self.flow
        nodes = flow.walk(self.ends, lambda node: [flow[t] for t in node.inputs], self.entries)
        return {node.name for node in nodes}

    @cached_property
    def tapped(self) -> dict[int, Node]:
        numbered = ((number_of(node), node) for node in self.flow.in_order(self.live))
        return {n: node for n, node in numbered if n is not None and self.movers(node.name)}

    @cached_property
    def _moved(self) -> dict[Mover, set[str]]:
        flow = self.flow
        shaped = {node.name for node in flow.walk(self.entries, flow.dependants)} & self.live
        sizes = [name for name in shaped if flow[name].op in SHAPE_READERS]
        sizes += [name for name in self.live if _is_loop_state(flow, flow[name])]
        sizes += [name for name in self.counters if flow[name].op not in VARIABLES and self.is_old]
        drawn = {name for name in self.live if flow[name].op in RANDOM} | set(self.noise)
        return {
            "data": flow.downstream(self.entries),
            "weights": flow.downstream(self.weights),
            "noise": flow.downstream(self.noise),
            "sizes": flow.downstream(sizes, drawn) - drawn,
            "steps": flow.downstream(set(self.counters) - set(sizes)),
        }

    def movers(self, *tensors: str) -> frozenset[Mover]:
        names = set(map(node_name, tensors))
        return frozenset(mover for mover, moved in self._moved.items() if names & moved)


def old_side(rig: Rig, ends: Sequence[str], *, training: bool) -> Side:
    old, setup, flow = rig.old, rig.setup, rig.old.runner.flow
    specs = [*setup.generator.inputs, *(setup.generator.labels if training else ())]
    entries = {node_name(spec.tensor): i for i, spec in enumerate(specs)}
    entries |= {node_name(tensor): i for tensor, i in setup.training_inputs.items() if training}
    weights = [weight for link in setup.links for weight in link.originals]
    silent = old.inference.draws if old.inference and not training else {}
    counters = [name for each in old.trainings for name in each.counters if training]
    return Side(
        True,
        flow,
        old.runner.taps,
        ends,
        specs,
        entries,
        {part: [weight] for weight in weights for part in weight.parts},
        {use.name: [w] for w in weights if w.role == "kernel" for use in w.uses},
        [name for name, node in flow.nodes.items() if node.op in RANDOM and name not in silent],
        [*counters, *map(node_name, setup.row_counts)],
    )


def port_side(rig: Rig, trace: Trace, ends: Sequence[str], *, training: bool) -> Side:
    setup, flow = rig.setup, trace.flow
    count = len(setup.generator.inputs)
    specs = [*setup.generator.inputs, *(setup.generator.labels if training else ())]
    places = [*setup.signature.order, *range(count, len(specs))]
    links, nodes = setup.pairing.links, trace.weight_nodes
    weights = {nodes[i]: link.originals for i, link in links.items() if i in nodes}
    kernels = {
        use.name: link.originals
        for i, link in links.items()
        for use in setup.pairing.ported[i].uses
        if setup.pairing.ported[i].role == "kernel"
    }
    entries = dict(zip(map(node_name, trace.inputs), places, strict=False))
    held = (name for name, node in flow.nodes.items() if node.op == "Placeholder" and training)
    return Side(
        False,
        flow,
        trace.taps,
        ends,
        specs,
        entries,
        weights,
        kernels,
        [name for name, node in flow.nodes.items() if node.op == "PyFuncStateless"],
        [name for name in held if name not in entries and name not in nodes.values()],
    )


def _is_loop_state(flow: Flow, node: Node) -> bool:
    if node.op == "Argument" and len(node.inputs) == 2:
        return flow.origin(node.inputs[1], ["Identity"]) is not node
    return node.op.endswith("NextIteration")

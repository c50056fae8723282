"""Find the old tensors whose place the port's tensors take."""

from collections.abc import Sequence

import numpy as np

from tfparity.checking.rig import Rig
from tfparity.graph.flow import COPIES, RESHAPES, Array, Flow, Node
from tfparity.measure import compare
from tfparity.serving.core import Core
from tfparity.serving.service import Service, tensors_of


def find_seams(rig: Rig, service: Service, core: Core) -> dict[str, str]:
    """For the checked outputs, and for what a signature reads on the way there, as logits are."""
    flow = Flow(core.graph.as_graph_def())
    outputs = list(core.outputs)
    for index in rig.setup.headless:
        outputs[index] = flow.origin(outputs[index], COPIES | RESHAPES).inputs[0]
    seams = dict(zip(service.outputs, outputs, strict=True))
    if not (inner := _read_on_the_way(rig, service)):
        return seams
    batch = rig.batch(0)
    old = rig.run_old(inner, batch, rig.old.state, training=False)
    on_the_way = flow.in_order(flow.upstream(outputs) & flow.downstream(core.inputs))
    floats = [
        node.output
        for node in on_the_way
        if not node.caller and core.graph.get_tensor_by_name(node.output).dtype.is_floating
    ]
    port = core.run(floats, batch.inputs)
    for tensor in inner:
        equal = [name for name in floats if _same(old[tensor], port[name])]
        if twin := _clear_twin(service.runner.flow.origin(tensor), equal, flow):
            seams[tensor] = twin
    return seams


def _read_on_the_way(rig: Rig, service: Service) -> list[str]:
    if service.served is None or service.served.names:
        return []
    runner, flow, inner = service.runner, service.runner.flow, rig.old.runner.flow
    starts, ends = (
        {inner[t].name for t in side} for side in (rig.old.ends.inputs, rig.setup.outputs)
    )
    checked = (inner.upstream(ends, starts) & inner.downstream(starts)) - starts
    wanted = [t for each in service.signatures.values() for t in tensors_of(each.outputs).values()]
    after = flow.needed(wanted, checked) - checked
    read = {*wanted, *(tensor for name in after for tensor in flow[name].inputs)}
    return sorted(
        tensor
        for tensor in read
        if flow[tensor].name in checked - ends and runner.gives_floats(flow[tensor])
    )


def _same(old: Array, port: Array) -> bool:
    return old.shape == port.shape and bool(np.ptp(old)) and compare(old, port).is_sharp("forward")


def _clear_twin(old: Node, equal: Sequence[str], flow: Flow) -> str | None:
    """Equal values may stand on both sides of a clip that the batch did not reach."""
    makers = list(dict.fromkeys(flow.origin(tensor, COPIES | RESHAPES) for tensor in equal))
    makers = [maker for maker in makers if maker.op == old.op or not makers[1:]]
    found = (t for t in equal if [flow.origin(t, COPIES | RESHAPES)] == makers)
    return next(found, None)

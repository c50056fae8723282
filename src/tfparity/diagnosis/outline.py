"""The port's layers in the order of the data flow, each with its weights and its error."""

from typing import Any

from tfparity.checking.report import Finding, LayerResult, PairedWeight
from tfparity.checking.rig import Rig
from tfparity.checking.trials.activations import Matching
from tfparity.graph.flow import Array, node_name
from tfparity.ports.port import Port
from tfparity.weights.layouts import Link


def layer_rows(port: Port, links: list[Link], order: dict[int, int]) -> dict[int, LayerResult]:
    """By the `id` of the layer, children after their parent. `order` ranks layers that ran."""
    keyed, path = [], [(0, 0)]
    for number, (layer, depth) in enumerate(port.layers()):
        path = [*path[:depth], (order.get(id(layer), len(order)), number)]
        row = LayerResult(layer.name, type(layer).__name__, depth, source=port.source(layer))
        keyed.append((path, id(layer), row))
    rows = {key: row for _, key, row in sorted(keyed, key=lambda item: item[0])}
    owners, weights = port.owners(), port.weights
    for link in sorted(links, key=lambda link: link.index):
        weight = weights[link.index]
        owner: Any = owners.get(id(weight), port.model)
        row = rows.setdefault(id(owner), LayerResult(owner.name, type(owner).__name__, 0))
        names = [original.name for original in link.originals]
        row.weights.append(PairedWeight(weight.path, names, tuple(weight.shape), link.transform))
    return rows


def outline(rig: Rig, matching: Matching, finding: Finding | None) -> list[LayerResult]:
    """The rows as `matching` has them. `finding` is given the error of the layer that it blames."""
    order: dict[int, int] = {}
    for call in matching.trace.calls:
        order.setdefault(id(call.layer), len(order))
    rows = layer_rows(rig.port.code, rig.setup.links, order)
    for call in matching.trace.calls:
        row = rows[id(call.layer)]
        outputs = [name for name in call.outputs if name in matching.result.tensors]
        if outputs and row.status != "downstream":
            row.source = row.source or call.line
            _fill(row, outputs[0], matching, finding)
    for row in rows.values():
        if finding and row.name == finding.layer:
            if row.status == "downstream":
                finding.error = row.error or finding.error
            row.status = "diverges"
    return list(rows.values())


def _fill(row: LayerResult, output: str, matching: Matching, finding: Finding | None) -> None:
    expected, value, name = matching.expected, matching.result[output], node_name(output)
    if output in matching.twins:
        row.status, twin = "agrees", matching.twins[output][0]
    elif finding is None or name in matching.sound or name not in matching.live:
        row.status = "unmatched"
        return
    else:
        row.status = "downstream"
        twin = _blamed_tensor(row, value, matching, finding) or expected.nearest(value) or ""
    if twin not in expected.values:
        return
    row.tf1_op = node_name(twin)
    if expected.values[twin].size == value.size:
        measure = expected.measure(twin, value.reshape(expected.values[twin].shape))
        # A twin in another layout agrees, but this plain comparison cannot show it.
        if measure.passes or row.status == "downstream":
            row.error, row.floor = map(measure.relative, (measure.error, measure.floor))


def _blamed_tensor(row: LayerResult, value: Array, matching: Matching, finding: Finding) -> str:
    """What the blamed layer should have given, if the finding names a tensor of that shape."""
    tensor = f"{finding.tf1_op}:0"
    known = row.name == finding.layer and tensor in matching.expected.values
    return tensor if known and matching.expected.values[tensor].shape == value.shape else ""

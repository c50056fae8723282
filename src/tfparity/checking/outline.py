"""The port's layers in the order of the data flow, each with its weights and its error."""

from typing import Any

from tfparity.checking.activations import Matching
from tfparity.checking.layouts import Link
from tfparity.checking.port import Port
from tfparity.checking.report import Finding, LayerResult, PairedWeight
from tfparity.checking.sides import Sides
from tfparity.tf1.flow import node_name


def layer_rows(port: Port, links: list[Link], order: dict[int, int]) -> dict[int, LayerResult]:
    """By the `id` of the layer, children after their parent. `order` ranks layers that ran."""
    keyed, path = [], [(0, 0)]
    for number, (layer, depth) in enumerate(port.layers()):
        path = [*path[:depth], (order.get(id(layer), len(order)), number)]
        row = LayerResult(layer.name, type(layer).__name__, depth, source=port.source(layer))
        keyed.append((path, id(layer), row))
    rows = {key: row for _, key, row in sorted(keyed, key=lambda item: item[0])}
    owners, weights = port.owners(), port.model.weights
    for link in sorted(links, key=lambda link: link.index):
        weight = weights[link.index]
        owner: Any = owners.get(id(weight), port.model)
        row = rows.setdefault(id(owner), LayerResult(owner.name, type(owner).__name__, 0))
        names = [original.name for original in link.originals]
        row.weights.append(PairedWeight(weight.path, names, tuple(weight.shape), link.transform))
    return rows


def outline(sides: Sides, matching: Matching, finding: Finding | None) -> list[LayerResult]:
    calls, expected = matching.trace.calls, matching.expected
    order: dict[int, int] = {}
    for call in calls:
        order.setdefault(id(call.layer), len(order))
    rows = layer_rows(sides.port, sides.links, order)
    for call in calls:
        row = rows[id(call.layer)]
        name = next((name for name in call.outputs if name in matching.result.tensors), None)
        if name is None or row.status in ("diverges", "downstream"):
            continue
        value, twins = matching.result[name], matching.twins.get(name)
        sound = (
            finding is None
            or node_name(name) in matching.sound
            or node_name(name) not in matching.live
        )
        row.status = "agrees" if twins else "unmatched" if sound else "downstream"
        row.source = row.source or call.line
        twin = twins[0] if twins else None if sound else expected.nearest(value)
        if twin and expected.values[twin].size == value.size:
            shaped = value.reshape(expected.values[twin].shape)
            measure = expected.measure(twin, shaped)
            if measure.passes or not twins:
                row.error, row.floor = map(measure.relative, (measure.error, measure.floor))
        row.tf1_op = twin and node_name(twin)
    for row in rows.values():
        if finding and row.name == finding.layer:
            if row.status == "downstream":
                finding.error = row.error or finding.error
            row.status = "diverges"
    return list(rows.values())

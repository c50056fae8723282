"""Forward rules that read the first differing ops of the two graphs."""

import itertools
from typing import Any

import numpy as np

from tfparity._internals.layers import sublayers
from tfparity.checking.report import Finding
from tfparity.diagnosis.divergence import Divergence, Frontier
from tfparity.diagnosis.rules.evidence import UNKNOWN, at_call
from tfparity.graph.flow import ADDS, Flow, Node, node_name
from tfparity.graph.weights import ROOTS

REDUCTIONS = {
    "MaxPool": "max pooling", "AvgPool": "average pooling", "Max": "the maximum (max pooling)",
    "Mean": "the mean (average pooling)", "Sum": "the sum", "Min": "the minimum",
    "StridedSlice": "a slice",
}  # fmt: skip
JOINS = {
    "Add": "a sum", "AddV2": "a sum", "Sub": "a difference", "Mul": "a product",
    "Maximum": "a maximum", "ConcatV2": "a concatenation",
}  # fmt: skip
ATTRIBUTES = (
    "padding",
    "strides",
    "ksize",
    "dilations",
    "alpha",
    "beta",
    "bias",
    "depth_radius",
    "mode",
)


OPERANDS = {("StridedSlice", 1): "slice start", ("StridedSlice", 2): "slice end"}
OPERANDS |= {(op, 1): "axes" for op in ("Mean", "Sum", "Max", "Min")}


def gru_reset(d: Divergence) -> Finding | None:
    for call in d.suspects[:2]:
        cells = [
            cell for cell in sublayers(call.layer, recursive=True) if vars(cell).get("reset_after")
        ]
        index = {id(weight): i for i, weight in enumerate(d.rig.port.weights)}
        if any(index[id(cell.kernel)] in d.rig.setup.pairing.cells for cell in cells):
            cause = "TF1's GRU computes as reset_after False does, LAYER has reset_after True"
            return at_call(d, call, cause, "pass `reset_after=False`", "gru-weights")
    return None


def resize(d: Divergence) -> Finding | None:
    ours = next((n for n in d.tf1.telling(2) if n.op.startswith("Resize")), None)
    if ours is None or ours.flag("half_pixel_centers"):
        return None
    theirs = next((n for n in d.port.ops if n.op.startswith("Resize")), None)
    if theirs and (theirs.op != ours.op or not theirs.flag("half_pixel_centers")):
        cause = (
            f"TF1 applies {ours.op} with align_corners {ours.flag('align_corners')}, "
            f"LAYER {theirs.op} with {theirs.flag('align_corners')}"
        )
    else:
        cause = f"TF1's {ours.op} has no half-pixel offset, LAYER resizes by half-pixel centres"
    method = "nearest" if "Nearest" in ours.op else "bilinear"
    corners = ", align_corners=True" * ours.flag("align_corners")
    fix = f'use `tfparity.compat.Resizing(height, width, "{method}"{corners})`'
    return at_call(
        d, d.call_of(theirs) if theirs else d.first, cause, fix, "image-resize", ours.name
    )


def _axes(side: Frontier, node: Node) -> list[int]:
    rank = side[node.inputs[0]].ndim
    axes = side.flow.constant(node.inputs[1])
    return [] if axes is None else sorted(int(axis) % rank for axis in axes.flat)


def norm_axes(d: Divergence) -> Finding | None:
    ours, theirs = (
        next((n for n in side.telling(3) if n.op == "Mean"), None) for side in (d.tf1, d.port)
    )
    if not (ours and theirs and any(node.op in ROOTS for node in d.tf1.ops)):
        return None
    wanted, given = _axes(d.tf1, ours), _axes(d.port, theirs)
    if wanted == given or not (wanted and given):
        return None
    cause = f"TF1 normalizes over the axes {wanted}, LAYER over {given}"
    if wanted == list(range(1, d.tf1[ours.inputs[0]].ndim)):
        fix = "use `GroupNormalization(groups=1)` with TF1's epsilon"
        return at_call(d, d.call_of(theirs), cause, fix, "layer-norm", ours.name)
    return at_call(d, d.call_of(theirs), cause, "normalize over TF1's axes", tf1_op=ours.name)


def _joins(side: Frontier, live: set[str], count: int) -> list[Node]:
    """Sums of two tensors of one size that both come from the input."""
    return [
        node
        for node in side.telling(count)
        if node.op in ADDS
        and len([t for t in node.inputs if node_name(t) in live]) > 1
        and not node.caller
        and side.flow.fetchable(node)
        and len({side[t].size for t in node.inputs}) == 1
    ]


def skip_connection(d: Divergence) -> Finding | None:
    live = d.expected.live, d.matching.live
    ours, theirs = _joins(d.tf1, live[0], 1), _joins(d.port, live[1], 1)
    if ours and not _joins(d.port, live[1], 3):
        terms = " and ".join(d.tf1.flow.origin(tensor).name for tensor in ours[0].inputs)
        cause = f"a skip connection is missing at LAYER: TF1 adds {terms}"
        call = d.trace.maker(d.port.ops[0]) if d.port.ops else None
        return at_call(
            d, call or d.last_sound, cause, "add the two (a residual sum)", tf1_op=ours[0].name
        )
    if theirs and not _joins(d.tf1, live[0], 3) and d.tf1.story(1) not in JOINS:
        cause = f"LAYER adds a skip connection, where TF1 goes on with {d.tf1.story()}"
        return at_call(d, d.call_of(theirs[0]), cause, "remove the residual sum")
    if ours and theirs:
        terms = " and ".join(d.tf1.flow.origin(tensor).name for tensor in ours[0].inputs)
        cause = f"the skip connection at LAYER starts elsewhere: TF1 adds {terms}"
        return at_call(d, d.call_of(theirs[0]), cause, "add those two", tf1_op=ours[0].name)
    return None


def where_with_a_vector(d: Divergence) -> Finding | None:
    for ours, theirs in itertools.product(d.tf1.telling(3), d.port.telling(3)):
        if (ours.op, theirs.op) != ("Select", "SelectV2") or theirs.caller:
            continue
        if d.port[theirs.inputs[0]].ndim == 1 < d.port[theirs.output].ndim:
            cause = "TF1's `where` picks rows by a vector condition, LAYER's picks columns"
            fix = "add an axis to the condition"
            return at_call(d, d.call_of(theirs), cause, fix, "where-with-a-vector", ours.name)
    return None


def other_operation(d: Divergence) -> Finding | None:
    for ours, theirs in itertools.product(d.tf1.telling(1), d.port.telling(2)):
        first = theirs is d.port.telling(1)[0]
        operands = [*map(d.tf1.flow.scalar, ours.inputs), *map(d.port.flow.scalar, theirs.inputs)]
        if any(operand is not None for operand in operands):
            continue  # a factor or an offset, which another rule measures
        for family in [REDUCTIONS, JOINS] if first else [REDUCTIONS]:
            wanted, given = family.get(ours.op), family.get(theirs.op)
            if (
                wanted
                and given
                and wanted != given
                and (first or theirs.inputs[0] in d.port.before)
            ):
                cause = f"TF1 takes {wanted}, LAYER takes {given}"
                return at_call(d, d.call_of(theirs), cause, f"use {wanted}")
    return None


def other_attribute(d: Divergence) -> Finding | None:
    """The same op with another attribute or another constant operand."""
    for ours, theirs in zip(d.tf1.telling(1), d.port.telling(1), strict=False):
        wanted, given = _settings(d.tf1.flow, ours), _settings(d.port.flow, theirs)
        names = [name for name in wanted if given.get(name, wanted[name]) != wanted[name]]
        if ours.op == theirs.op and names:
            tf1, port = (", ".join(f"{n} {side[n]}" for n in names) for side in (wanted, given))
            cause = f"TF1's {ours.op} has {tf1}; at LAYER it has {port}"
            return at_call(d, d.trace.maker(theirs) or d.first, cause, f"give it {tf1}")
    return None


def _settings(flow: Flow, node: Node) -> dict[str, Any]:
    found = {name: node.setting(name) for name in ATTRIBUTES if name in node.attr}
    for i, value in enumerate(map(flow.constant, node.inputs)):
        if value is not None and value.size < 9 and value.dtype.kind in "if":
            operand = OPERANDS.get((node.op, i), f"constant input {i}")
            found[operand] = np.round(
                value.astype(float) if value.dtype.kind == "f" else value, 7
            ).tolist()
    return found


def explicit_padding(d: Divergence) -> Finding | None:
    ours, theirs = (
        next((n for n in side.telling(1) if "Pad" in n.op), None) for side in (d.tf1, d.port)
    )
    window = next((n for n in d.tf1.telling(2) if "padding" in n.attr), None)
    if ours and not theirs:
        amounts = np.asarray(d.tf1.flow.constant(ours.inputs[1])).tolist()
        cause = f"TF1 pads by {amounts} ({ours.op}) before LAYER, the port does not"
        return at_call(d, d.first, cause, 'pad likewise, then use padding="valid"')
    if theirs and window and not ours:
        padding = window.setting("padding").lower()
        cause = (
            f'LAYER pads by hand, where TF1 uses padding "{padding}", which puts an odd row last'
        )
        return at_call(d, d.call_of(theirs), cause, f'remove it and pass `padding="{padding}"`')
    return None


def unknown(d: Divergence) -> Finding:
    last = f"up to {d.tf1.flow[d.tf1.before[-1]].name}" if d.tf1.before else "only at the input"
    cause = (
        f"{UNKNOWN}: the models agree {last} and part at LAYER. "
        f"TF1 goes on with {d.tf1.story()}; the port with {d.port.story()}"
    )
    return at_call(d, d.first, cause, "compare the two computations from there")

"""Change one constant, op, edge or write of a graph."""

from copy import replace

import numpy as np
import tensorflow as tf

from tfparity.graph.editing import data_inputs

FAMILIES = [
    words.split()
    for words in (
        "AddV2 Sub Mul", "Add Sub Mul", "RealDiv Mul", "Minimum Maximum", "Relu Relu6 Elu",
        "Tanh Softsign Sigmoid", "Less LessEqual Greater GreaterEqual", "Equal NotEqual",
        "Sum Mean Max", "MaxPool AvgPool", "Floor Ceil", "Sqrt Rsqrt", "Square Abs Neg",
        "Exp Expm1", "Log Log1p", "Softmax LogSoftmax", "StopGradient Identity",
        "FloorMod FloorDiv",
    )
]  # fmt: skip
FLAGS = [
    "align_corners", "half_pixel_centers", "use_nesterov", "transpose_a", "transpose_b",
    "keep_dims", "is_training", "exclusive", "reverse",
]  # fmt: skip
WRITES = {"AssignSub": "AssignAdd", "AssignSubVariableOp": "AssignAddVariableOp"}


def mutant(rig, targets, random):
    """The old model with one change to what the check covers, and that change in words."""
    runner = rig.old.runner
    flow, weights = runner.flow, {part for link in rig.setup.links for part in link.parts}
    needed = flow.needed([*rig.setup.outputs, *targets]) - weights
    graph_def = tf.compat.v1.GraphDef()
    graph_def.CopyFrom(runner.model.graph_def)
    nodes = [n for n in graph_def.node if n.name in needed and "assert" not in n.name.lower()]
    # Most of a graph that trains is its gradients, where a fault is the easiest to find.
    odds = np.array([0.1 if "_grad" in node.name else 1 for node in nodes])
    change = random.choice([constant, setting, op, edge, *([write] if targets else [])])
    for index in random.choice(len(nodes), len(nodes), replace=False, p=odds / odds.sum()):
        if words := change(nodes[index], runner, graph_def, random):
            return replace(runner.model, graph_def=graph_def), f"{nodes[index].name}: {words}"
    return mutant(rig, targets, random)


def constant(node, runner, graph_def, random):
    if node.op != "Const":
        return None
    value = tf.make_ndarray(node.attr["value"].tensor).copy()
    is_whole = value.dtype.kind == "i"
    # Most integers are shapes, and a graph with another shape just fails.
    if not value.size or value.dtype.kind not in "fi" or (is_whole and random.random() < 0.9):
        return None
    place = random.integers(value.size)
    before = value.flat[place]
    value.flat[place] = before + 1 if is_whole else before * random.choice([0.5, 1.05, 3]) or 0.1
    node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(value))
    return f"{before} becomes {value.flat[place]}"


def setting(node, runner, graph_def, random):
    for key in random.permutation(sorted(node.attr)):
        attr = node.attr[key]
        if key in ("epsilon", "alpha", "forget_bias"):
            attr.f = attr.f * 3 or 1
        elif key == "padding":
            attr.s = b"VALID" if attr.s == b"SAME" else b"SAME"
        elif key == "boundaries":
            attr.list.f[-1] += 0.5
        elif key in FLAGS and (node.op != "MatMul" or random.random() < 0.1):
            attr.b = not attr.b
        else:
            continue
        return f"another {key}"
    return None


def op(node, runner, graph_def, random):
    family = next((names for names in FAMILIES if node.op in names), None)
    if family is None or (node.op == "Identity" and "read" in node.name):
        return None
    before, node.op = node.op, random.choice([name for name in family if name != node.op])
    return f"{before} becomes {node.op}"


def edge(node, runner, graph_def, random):
    """Read a tensor from a little further back, that has the same type and shape."""
    flow, inputs = runner.flow, data_inputs(node)
    if flow[node.name].op != node.op:  # an input pipeline, which the runner has cut off
        return None
    if not inputs or not flow.fetchable(flow[node.name]) or runner.written_by(flow[node.name]):
        return None
    place = random.integers(len(inputs))
    tensor = flow[node.name].inputs[place]
    form = runner.dtype(tensor), runner.shape(tensor)
    source = flow.origin(tensor)
    for other in flow.nearby(source, flow.parents, 12)[1:]:
        fits = (
            runner.gives_floats(other)
            and (runner.dtype(other.output), runner.shape(other.output)) == form
        )
        if fits and other.name in {each.name for each in graph_def.node}:
            node.input[place] = other.output
            return f"reads {other.output} for {tensor}"
    return None


def write(node, runner, graph_def, random):
    if node.op in WRITES:
        node.op = WRITES[node.op]
        return "adds where it took away"
    written = runner.written_by(runner.flow[node.name])
    if not written or runner.flow[written[0]].op == "VarHandleOp":
        return None
    dtype = node.attr["T"].type
    if random.random() < 0.5 or not tf.as_dtype(dtype).is_floating:
        node.op, node.input[:] = "Identity", node.input[:1]
        words = "is left out"
    else:
        first = graph_def.node.add()
        first.CopyFrom(node)
        first.name += "/first"
        bent = graph_def.node.add(name=f"{node.name}/bent", op="Tanh", input=[first.name])
        bent.attr["T"].type = dtype
        node.op, node.input[:] = "Assign", [first.name, bent.name]
        words = "is followed by another write"
    node.ClearField("attr")
    node.attr["T"].type = dtype
    return words

"""Reduce an untrusted graph to the part that only computes."""

import re
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import tensorflow as tf

from tfparity._internals.ops import op_definition
from tfparity.graph.flow import VARIABLES, Flow, node_name, ops, tensor_name
from tfparity.graph.limits import all_nodes, named_functions
from tfparity.graph.noise import RANDOM

# An op with state runs only if it is listed here: that state stays inside the Session.
HARMLESS_STATE = re.compile(
    r"Variable(V2|Shape)?|VarHandleOp|(Read|Assign\w*)VariableOp|(Var)?Is\w*Initialized\w*"
    r"|(Destroy)?TemporaryVariable|Resource(Gather|Scatter|Apply|SparseApply|Strided)\w*"
    r"|TensorArray\w*|Stack\w*|HashTable(V2)?|LookupTable(Find|Size|Import)(V2)?"
    r"|InitializeTable(V2)?|Assert|If|Case|While|StatefulPartitionedCall"
    r"|GuaranteeConst|DeepCopy|Empty|DisableCopyOnRead"
)
# Some ops without state reach outside all the same.
REACHES_OUT = re.compile(
    r"PyFunc|File|Dataset|Reader|Save|Restore|Checkpoint|Debug|Rpc|Remote|Send|Recv|Collective"
    r"|Nccl|Xla|TPU|Remap|ImmutableConst|Abort|Queue|Iterator|SessionHandle|SessionTensor|^_"
    r"|DecodeProto|EncodeProto|Infeed|Outfeed|^Copy(Host)?$"
)
# Their outputs are where data enters a graph. They are fed, and the pipeline behind never starts.
PIPELINE_ENDS = re.compile(r"QueueDequeue\w*|IteratorGetNext(Sync)?")
SAMPLERS = re.compile("Random|Multinomial|Sampler|SampleDistorted|TruncatedNormal")
ONLY_REPORT = ops("Print CheckNumerics CheckNumericsV2")  # and hand on their first input
RUNTIME_CHOICES = ("config", "config_proto", "executor_type")  # attributes of a function call
FROZEN_WRITES = {"RefSwitch": "Switch", "AssignSub": "Sub", "AssignAdd": "Add"}


@dataclass(frozen=True)
class Refused:
    """The op for whose sake a node is left out."""

    node: str
    op: str

    @property
    def samples(self) -> bool:
        return bool(SAMPLERS.search(self.op))

    def __str__(self) -> str:
        return f"{self.node} ({self.op}), which {refusal(self.op)}"


@cache
def refusal(op: str) -> str | None:
    """Why an op must not run."""
    definition = op_definition(op)
    if definition is None:
        return "is not an op of this TensorFlow"
    if op in RANDOM or op.startswith("StatelessRandomGet"):
        return None
    if "PyFunc" in op:
        return "calls Python"
    if op.startswith("Inplace"):
        return "overwrites a tensor that other ops, or a variable, may share"
    if op.startswith("CudnnRNN"):
        return "has no kernel for the CPU"
    if SAMPLERS.search(op):
        return "draws random numbers that cannot be shared with the port"
    if REACHES_OUT.search(op) or (definition.is_stateful and not HARMLESS_STATE.fullmatch(op)):
        return "can touch files, the network or state outside the model"
    return None


def pipeline_outputs(graph_def: Any) -> dict[str, tf.TensorSpec]:
    """The tensors that queues and iterators deliver."""
    nodes, specs = {node.name: node for node in graph_def.node}, {}
    for node in nodes.values():
        if PIPELINE_ENDS.fullmatch(node.op):
            types = node.attr.get("component_types") or node.attr["output_types"]
            for i in range(len(types.list.type)):
                shape = recorded_shape(node, i)
                if shape.rank is None and "Dequeue" in node.op:
                    rows = nodes[node_name(node.input[0])].attr["shapes"].list.shape
                    if i < len(rows):
                        many = [None] if re.search("Many|UpTo", node.op) else []
                        shape = tf.TensorShape(many).concatenate(tf.TensorShape(rows[i]))
                specs[f"{node.name}:{i}"] = tf.TensorSpec(shape, tf.as_dtype(types.list.type[i]))
    return specs


def recorded_shape(node: Any, index: int) -> tf.TensorShape:
    for key in ("_output_shapes", "output_shapes"):
        if key in node.attr and index < len(node.attr[key].list.shape):
            return tf.TensorShape(node.attr[key].list.shape[index])
    return tf.TensorShape(None)


def placeholder_name(tensor: str) -> str:
    name, _, index = tensor.partition(":")
    return name if index == "0" else f"{name}/output_{index}"


def sanitize(original: Any, cuts: Mapping[str, tf.TensorSpec]) -> tuple[Any, dict[str, Refused]]:
    """A copy with placeholders for `cuts`, less every refused op and all that depends on one.

    Also returns, for each node left out, the reason. They go before the graph is imported, since
    shape inference already evaluates ops.
    """
    graph_def = tf.compat.v1.GraphDef()
    graph_def.CopyFrom(original)
    _cut(graph_def, cuts)
    for node in all_nodes(graph_def):
        _make_portable(node)
    _mend_frozen_updates(graph_def)

    functions = {function.signature.name: function for function in graph_def.library.function}
    flow = Flow(graph_def)
    refused: dict[str, Refused] = {}
    for node in graph_def.node:
        for op in _ops_run_by(node, functions, set()):
            if node.name not in refused and refusal(op):
                for dependant in list(flow.walk([node.name], flow.dependants, refused)):
                    refused.setdefault(dependant.name, Refused(node.name, op))
    for index in reversed(range(len(graph_def.node))):
        if graph_def.node[index].name in refused:
            del graph_def.node[index]
    for index, function in reversed(list(enumerate(graph_def.library.function))):
        if any(refusal(op) for n in function.node_def for op in _ops_run_by(n, functions, set())):
            del graph_def.library.function[index]
    return graph_def, refused


def refusals_after(
    graph_def: Any, refused: Mapping[str, Refused], names: Container[str]
) -> list[Refused]:
    """Why the graph cannot go on from these nodes. `refused` is what `sanitize` returned."""
    stopped = [
        node.name
        for node in graph_def.node
        if node.name in refused
        and _gives_tensors(node.op)
        and node.op != "Multinomial"  # like an arg-max, it only picks from a finished prediction
        and any(node_name(tensor) in names for tensor in node.input)
    ]
    return list(dict.fromkeys(refused[name] for name in stopped))


def _gives_tensors(op: str) -> bool:
    """Nothing is computed from an op that only writes a file or fills a queue."""
    definition = op_definition(op)
    return definition is None or bool(definition.output_arg)


def _ops_run_by(node: Any, functions: Mapping[str, Any], seen: set[str]) -> Iterator[str]:
    called = list(named_functions(node.attr))
    if node.op in functions and op_definition(node.op) is None:
        called.append(node.op)
    else:
        yield node.op
    for name in called:
        if name not in functions:
            yield name  # a function attribute can name a plain op
        elif name not in seen:
            seen.add(name)
            for inner in functions[name].node_def:
                yield from _ops_run_by(inner, functions, seen)


def _cut(graph_def: Any, cuts: Mapping[str, tf.TensorSpec]) -> None:
    for node in graph_def.node if cuts else ():
        if f"{node.name}:0" in cuts:
            node.name += "/replaced"
        for i, name in enumerate(node.input):
            if tensor_name(name) in cuts:
                node.input[i] = placeholder_name(tensor_name(name))
            elif ":" in name and f"{node_name(name)}:0" in cuts:
                node.input[i] = name.replace(":", "/replaced:")
    for tensor, spec in cuts.items():
        node = graph_def.node.add(name=placeholder_name(tensor), op="Placeholder")
        node.attr["dtype"].type = spec.dtype.as_datatype_enum
        node.attr["shape"].shape.CopyFrom(spec.shape.as_proto())


def _make_portable(node: Any) -> None:
    node.device = ""
    # Stale `_output_shapes` stop TF2 from importing the gradient of TF1's fused batch norm.
    for key in list(node.attr):
        if key in RUNTIME_CHOICES or (key.startswith("_") and not key.startswith("_lower_")):
            del node.attr[key]
    controls = [name for name in node.input if name.startswith("^")]
    if node.op in ONLY_REPORT:
        _rewrite(node, "Identity", [node.input[0], *controls])
    elif node.op == "PrintV2":
        _rewrite(node, "NoOp", controls)


def _mend_frozen_updates(graph_def: Any) -> None:
    """Freezing leaves batch norm's in-place updates pointing at constants, which cannot import."""
    if any(node.op in VARIABLES for node in graph_def.node):
        return
    for node in graph_def.node:
        if node.op in FROZEN_WRITES:
            _rewrite(node, FROZEN_WRITES[node.op], list(node.input))
        elif node.op == "Assign":
            _rewrite(node, "Identity", node.input[1:])


def _rewrite(node: Any, op: str, inputs: list[str]) -> None:
    node.op = op
    node.input[:] = inputs
    for key in [key for key in node.attr if key != "T"]:
        del node.attr[key]

"""Each output is compared to its end and under its own key, or the report says that it was not."""

import re
from typing import Any

import keras

from tfparity.checking.report import Finding
from tfparity.checking.rig import Rig
from tfparity.checking.verdict import Gap, Verdict
from tfparity.graph.flow import ADDS, COPIES, RESHAPES, Flow, Node, node_name, ops
from tfparity.graph.training import gradient_ops

MOVES = COPIES | RESHAPES
SCALINGS = ADDS | ops("Sub Mul RealDiv Neg Exp Expm1 Pow Square Minimum Maximum ClipByValue")
DECISIONS = ops("Softmax LogSoftmax Sigmoid ArgMax ArgMin TopKV2 Round Greater GreaterEqual Less")


def crossed_keys(rig: Rig) -> list[Finding]:
    """Outputs are bound by their values, so one may have come to stand under another's key."""
    structure, flow = rig.trace.structure, rig.old.runner.flow
    declared = rig.old.runner.model.signature_outputs
    declared = declared or {node_name(t).split("/")[-1]: t for t in rig.old.ends.outputs}
    if isinstance(structure, dict):
        keys = [str(path[0]) for path, _ in keras.tree.flatten_with_path(structure)]
    else:
        makers = [rig.trace.maker(rig.trace.flow[name]) for name in rig.trace.returned]
        keys = [_given_name(call.layer) if call else "" for call in makers]
        if rig.old.runner.model.calls and rig.options.output is None and len(keys) == len(declared):
            keys = list(declared)  # the outputs of a Keras model have an order
    bound = dict(zip(keys, rig.setup.outputs, strict=False))
    for key, tensor in bound.items():
        if key in declared and declared[key] in flow and not _leads_to(flow, tensor, declared[key]):
            others = [k for k, t in declared.items() if t in flow and _leads_to(flow, tensor, t)]
            if others:
                cause = f"the port's output `{key}` is what TF1 gives under the key `{others[0]}`"
                return [Finding("forward", None, cause, "swap the outputs", tf1_op=tensor)]
    return []


def _given_name(layer: Any) -> str:
    """A name that Keras made up, such as "dense_2", says nothing."""
    letters = {re.sub(r"[_\d]", "", name.lower()) for name in (layer.name, type(layer).__name__)}
    return str(layer.name) if len(letters) > 1 else ""


def _leads_to(flow: Flow, tensor: str, end: str) -> bool:
    """Whether `end` is that tensor, or only a decision made from it."""
    return flow.origin(end, MOVES | DECISIONS) is flow.origin(tensor, MOVES | DECISIONS)


def note_what_follows(rig: Rig, verdict: Verdict) -> None:
    """A port may stop at the logits. To stop before anything else, it takes --output."""
    old, flow, outputs = rig.old, rig.old.runner.flow, rig.setup.outputs
    losses = [training.loss for training in old.trainings if training.loss]
    labels = [tensor for tensor in old.ends.labels if tensor not in old.ends.inputs]
    judged = flow.downstream([*labels, *losses, *gradient_ops(flow)])
    compared, in_loss = flow.upstream(outputs), flow.upstream(losses)
    signed = old.runner.model.signature_outputs.items()
    declared = {key: tensor for key, tensor in signed if tensor and tensor in flow}
    read = {node_name(t) for node in old.runner.model.graph_def.node for t in node.input}
    chosen = rig.options.output is not None

    reached = set()
    for output in outputs:
        start = flow.origin(output, MOVES)
        reached |= flow.downstream([start.name])
        after = flow.in_order(flow.downstream([start.name]) - judged - compared)
        ends = [n for n in after if n.name not in read or n.output in declared.values()]
        ends = [n for n in ends if n.name not in in_loss or n.output in declared.values()]
        for end in [end for end in ends if _steps(flow, start, end)][:4]:
            steps = _steps(flow, start, end)
            story = ", ".join(dict.fromkeys(node.op for node in steps[:12]))
            what = f"after {output}, TF1 goes on to {end.output} with {story}"
            if chosen or not all(node.op in SCALINGS for node in steps):
                verdict.guess(f"{what}; that is not compared")
            else:
                needs = f"add that to the port or, to stop before it, pass --output {output}"
                verdict.gaps.append(Gap("forward", end.name, what, needs))
        for end in () if chosen or declared else _passed_ends(rig, output, read):
            what = f"TF1 also ends in {end.output}, of the same shape, on its way to {output}"
            verdict.gaps.append(Gap("forward", end.name, what, "say with --output which you mean"))
    for key, tensor in declared.items():
        source = flow.origin(tensor, MOVES)
        moves = source.name in flow.downstream(old.ends.inputs) - set(
            map(node_name, old.ends.inputs)
        )
        if not moves or source.name in reached or any(_leads_to(flow, t, tensor) for t in outputs):
            continue
        what = f"the signature also has the output `{key}` ({tensor}), which the port does not give"
        if chosen:
            verdict.guess(what)
        else:
            needs = "add it to the port, or name with --output the ones that matter"
            verdict.gaps.append(Gap("forward", node_name(tensor), what, needs))


def _passed_ends(rig: Rig, output: str, read: set[str]) -> list[Node]:
    """The results that an author named with an unread copy, and beyond which the port goes on."""
    runner, flow = rig.old.runner, rig.old.runner.flow
    if flow[output].op == "Identity":
        return []
    between = flow.upstream([output]) & flow.downstream(rig.old.ends.inputs)
    return [
        end
        for node in flow.in_order(between - set(map(node_name, rig.old.ends.inputs)))
        for end in flow.children(node)
        if end.op == "Identity" and end.name not in read and flow.fetchable(end)
        if "_grad" not in end.name and runner.shape(end.output) == runner.shape(output)
        if not any(_leads_to(flow, each, end.output) for each in rig.setup.outputs)
    ]


def _steps(flow: Flow, start: Node, end: Node) -> list[Node]:
    between = flow.downstream([start.name]) & flow.upstream([end.name])
    return [node for node in flow.in_order(between - {start.name}) if node.op not in MOVES]

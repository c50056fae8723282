"""Explain outputs that differ."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from tfparity.checking.ledger.specials import with_special
from tfparity.checking.report import Finding, LayerResult
from tfparity.checking.rig import Rig
from tfparity.checking.trials.inference import OutputsDiffer
from tfparity.diagnosis.causes.search import Parting
from tfparity.diagnosis.diff.calls import edited
from tfparity.diagnosis.diff.places import computing
from tfparity.diagnosis.divergence import Divergence
from tfparity.diagnosis.outline import outline
from tfparity.diagnosis.rules.evidence import UNKNOWN
from tfparity.graph.flow import node_name
from tfparity.graph.simplify.values import stored_in
from tfparity.graph.weights import Weight


@dataclass
class Explanation:
    finding: Finding | None  # None if a weight without a partner says it all
    layers: list[LayerResult]
    repair: AbstractContextManager[Any] | None  # in which the port's fault is mended


def explain_outputs(mismatch: OutputsDiffer, *, unpaired: bool) -> Explanation:
    rig = mismatch.rig
    divergence = Divergence(rig, rig.trace, mismatch.batch, mismatch.state, training=False)
    parting = divergence.parting()
    finding = as_finding(divergence, parting)
    finding.error = mismatch.measure.relative(mismatch.measure.error)
    layers = outline(rig, divergence.matching, finding)
    if unpaired and _meets_unpaired_weight(rig, parting):
        return Explanation(None, layers, None)
    edits = parting.cause.repair if parting.cause and not unpaired else ()
    repair = edited(edits) if edits else None
    return Explanation(with_special(finding, mismatch.batch), layers, repair)


def as_finding(divergence: Divergence, parting: Parting) -> Finding:
    call, cause = parting.call, parting.cause
    name = f"`{call.layer.name}`" if call else "the port"
    if cause:
        text, fix = (words.replace("LAYER", name) for words in (cause.text, cause.fix))
    else:
        old, port = parting.blocks
        text = f"{UNKNOWN}: the models part at {name}. TF1 goes on with {old}; the port with {port}"
        fix = "compare the two computations from there"
    first = [step.outputs[0] for step in computing(parting.old)]
    edge = (cause and cause.wanted) or next(iter(first), None)
    return Finding(
        "forward",
        call.layer.name if call else None,
        text,
        fix,
        cause.difference if cause else None,
        node_name(getattr(edge, "name", "")) or None,
        _line(divergence, parting),
    )


def _line(divergence: Divergence, parting: Parting) -> str | None:
    """In the user's own code, the line of the op. Otherwise the line that made the layer."""
    trace, call = divergence.trace, parting.call
    own = [step for step in computing(parting.port) if step.ops and step.call in (call, None)]
    made = (trace.flow[step.ops[-1].name] for step in own if step.ops[-1].name in trace.flow)
    if line := next(filter(None, map(trace.line, made)), None):
        return line
    return (divergence.rig.port.code.source(call.layer) or call.line) if call else None


def _meets_unpaired_weight(rig: Rig, parting: Parting) -> bool:
    """Whether the models part merely because a weight there has no partner."""
    taken, links = rig.setup.pairing.taken, rig.setup.pairing.links
    lone = [weight for weight in rig.old.weights if weight.required and weight.name not in taken]
    lone_originals = {part for weight in lone for part in weight.parts}
    owners = (rig.port.layer_of(i) for i in range(len(rig.port.weights)) if i not in links)
    lone_layers = {id(layer) for layer in owners if layer is not None}
    first = computing(parting.old)[:1]
    if any(lone_originals.intersection(x.names) for step in first for x in stored_in(step.ops)):
        return True
    if (
        parting.cause
        and not parting.old
        and parting.port
        and not any(s.anchors for s in parting.port)
    ):
        return False  # a norm too many: its weights alone would not say so
    if parting.call and id(parting.call.layer) in lone_layers:
        return True
    if parting.call and _may_be_mispaired(rig, parting.call.layer, lone):
        return True
    if parting.cause:
        return False
    if not lone_layers:
        return bool(lone_originals)
    return any(step.call and id(step.call.layer) in lone_layers for step in parting.port)


def _may_be_mispaired(rig: Rig, layer: Any, lone_originals: list[Weight]) -> bool:
    """Whether its kernel has the shape of one without a partner, whose place it may have taken."""
    pairing = rig.setup.pairing
    lone = lone_originals + [w for w in pairing.ported if int(w.name) not in pairing.links]
    own = {id(weight) for weight in layer.weights}
    shapes = {
        weight.shape
        for index, link in pairing.links.items()
        if id(rig.port.weights[index]) in own
        for weight in (*link.originals, pairing.ported[index])
    }
    return any(weight.anchor and weight.shape in shapes for weight in lone)

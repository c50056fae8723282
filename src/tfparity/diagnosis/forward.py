"""Explain outputs that differ."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from tfparity.checking.ledger.specials import with_special
from tfparity.checking.report import Finding, LayerResult
from tfparity.checking.rig import Rig
from tfparity.checking.trials.inference import OutputsDiffer
from tfparity.diagnosis import rules
from tfparity.diagnosis.divergence import Divergence, locate
from tfparity.diagnosis.outline import outline
from tfparity.diagnosis.rules.evidence import UNKNOWN


@dataclass
class Explanation:
    finding: Finding | None  # None if a weight without a partner says it all
    layers: list[LayerResult]
    repair: AbstractContextManager[Any] | None  # in which the port's fault is mended


def explain_outputs(mismatch: OutputsDiffer, *, unpaired: bool) -> Explanation:
    rig = mismatch.rig
    divergence = locate(rig, rig.trace, mismatch.batch, mismatch.state, training=False)
    finding, repair = rules.explain_forward(divergence)
    finding.error = mismatch.measure.relative(mismatch.measure.error)
    layers = outline(rig, divergence.matching, finding)
    if unpaired and _meets_unpaired_weight(rig, divergence, finding):
        return Explanation(None, layers, None)
    return Explanation(with_special(finding, mismatch.batch), layers, None if unpaired else repair)


def _meets_unpaired_weight(rig: Rig, divergence: Divergence, finding: Finding) -> bool:
    """Whether the models part merely because a weight there has no partner."""
    taken, links = rig.setup.pairing.taken, rig.setup.pairing.links
    lone_originals = [w for w in rig.old.weights if w.required and w.name not in taken]
    first_ops = divergence.tf1.telling(1)
    if any(use in first_ops for weight in lone_originals for use in weight.uses):
        return True
    owners = (rig.port.layer_of(i) for i in range(len(rig.port.weights)) if i not in links)
    lone_layers = {layer.name for layer in owners if layer is not None}
    if not finding.cause.startswith(UNKNOWN):
        return finding.layer in lone_layers
    if not lone_layers:
        return bool(lone_originals)
    blamed = {finding.layer, *(call.layer.name for call in divergence.suspects[:1])}
    return not blamed.isdisjoint(lone_layers)

"""The epsilons of normalizations."""

import math

from tfparity.checking.findings import at_weight, show
from tfparity.checking.report import Finding
from tfparity.checking.rig import Rig
from tfparity.graph.weights import epsilon_at


def unseen_epsilons(rig: Rig) -> list[Finding]:
    """An epsilon can be wrong by a factor of a million and not show on any batch tried."""
    found = {}
    for link in rig.setup.links:
        original, ported = link.originals[0], rig.setup.pairing.ported[link.index]
        if original.role == ported.role and original.role in ("gamma", "beta", "variance"):
            ours = epsilon_at(rig.old.runner.flow, original.uses[0])
            theirs = epsilon_at(rig.trace.flow, ported.uses[0])
            if ours and theirs and not math.isclose(ours, theirs, rel_tol=0.01):
                cause = f"TF1 uses epsilon {show(ours)}, LAYER uses {show(theirs)}"
                batch = hasattr(rig.port.layer_of(link.index), "moving_mean")
                slug = "batch-norm-epsilon" if batch else "layer-norm"
                finding = at_weight(
                    rig, "forward", link.index, cause, f"pass `epsilon={show(ours)}`", slug
                )
                found[finding.layer] = finding
    return list(found.values())

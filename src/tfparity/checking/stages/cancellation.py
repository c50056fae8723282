"""The rounding of gradients that are sums of many terms.

The terms can cancel exactly: batch norm subtracts the bias before it, so that bias has a gradient
of zero, and all that either side computes for it is rounding. Such rounding hardly changes when
the weights move, so it has to be measured from the terms.
"""

import math

import numpy as np

from tfparity.checking.rig import Rig
from tfparity.checking.samples.batches import Batch
from tfparity.graph.flow import COPIES, RESHAPES, Array, Flow
from tfparity.graph.runner import State
from tfparity.measure import UNIT, norm

# Each sums its first input over the rows.
SUMS = ("BiasAddGrad", "Sum", "FusedBatchNormGrad", "FusedBatchNormGradV2", "FusedBatchNormGradV3")


def summation_floors(rig: Rig, indices: list[int], batch: Batch, state: State) -> dict[int, float]:
    """For those of these weights whose gradient in TF1 is such a sum, how much it rounds."""
    assert rig.old.training is not None
    flow, trained = rig.old.runner.flow, rig.old.training.variables
    sums = [
        (index, total)
        for index in indices
        for part in rig.setup.pairing.links[index].parts
        for total in _sums_behind(flow, trained[part].gradient)
    ]
    fetches = sorted({tensor for _, total in sums for tensor in (total, flow[total].inputs[0])})
    values = rig.run_old(fetches, batch, state, training=True) if sums else {}
    floors: dict[int, float] = {}
    for index, total in sums:
        rounding = _rounding(values[total], values[flow[total].inputs[0]])
        floors[index] = floors.get(index, 0.0) + rounding
    return floors


def _sums_behind(flow: Flow, gradient: str) -> list[str]:
    """A weight with several uses, or with a penalty, has a gradient of several parts."""
    found, queue = [], [gradient]
    for tensor in queue:
        node = flow[tensor]
        if node.op in SUMS and flow.fetchable(node):
            found.append(tensor)
        elif node.op == "AddN":
            queue += node.inputs
        elif node.op in COPIES | RESHAPES:
            queue += node.inputs[:1]
    return found


def _rounding(total: Array, terms: Array) -> float:
    count = terms.size / max(total.size, 1)
    if count <= 1:
        return 0.0
    one_each = UNIT * float(np.abs(terms).sum(dtype=np.float64)) / math.sqrt(total.size)
    # A sum of n terms is uncertain by about sqrt(n) times that. Below it, nothing else is left.
    only_rounding = norm(total) <= (4 + math.sqrt(count)) * one_each
    return one_each + (norm(total) if only_rounding else 0.0)

"""Batch norm in a graph that has only its training mode."""

from collections.abc import Sequence
from copy import replace

import numpy as np

from tfparity.graph.inference_form import statistics
from tfparity.graph.runner import GraphRunner
from tfparity.model.blocks import Block, Layer, Network


def with_usable_statistics(network: Network, runner: GraphRunner, ends: Sequence[str]) -> Network:
    """A layer whose moving statistics were never kept goes on using the batch's, as it did."""
    if network.modes != ("training",):
        return network
    kept = {statistic.variable for statistic in statistics(runner, ends)}

    def settled(block: Block) -> Block:
        layer = block.layer
        if layer is None or not layer.kind.endswith("BatchNormalization") or layer.arguments:
            return block
        mean = layer.weights.get("moving_mean")
        if mean and mean.names[0] in kept and not _is_stale(layer):
            return block
        return replace(block, layer=replace(layer, arguments={"training": True}))

    return replace(network, blocks=tuple(map(settled, network.blocks)))


def _is_stale(layer: Layer) -> bool:
    """Whether its moving statistics are at their start, though its other weights have trained."""
    fresh = {key: np.isin(np.asarray(x.value), (0, 1)).all() for key, x in layer.weights.items()}
    moving = [fresh.pop("moving_mean"), fresh.pop("moving_variance")]
    return all(moving) and not (fresh and all(fresh.values()))

"""Simplify an old graph with its modes bound as the checker binds them."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfparity.graph.inputs import fed_shape
from tfparity.graph.modes import complete_feeds
from tfparity.graph.runner import GraphRunner
from tfparity.graph.simplify.graph import MODES, Simplified
from tfparity.graph.simplify.stored import Array
from tfparity.graph.simplify.values import Mode
from tfparity.model.declared.proposals import edges


def simplify(
    runner: GraphRunner,
    inputs: Sequence[str],
    fetches: Sequence[str],
    feeds: Mapping[Mode, Mapping[str, Array]] | None = None,
    values: Mapping[str, Array] | None = None,
) -> Simplified:
    """`inputs` are fed, labels among them. Flags and rates that `fetches` read are guessed.

    `feeds` are the user's, for each mode. `values` replace the saved ones, as `--ema` does.
    """
    bound: dict[Mode, dict[str, Any]] = {}
    for mode in MODES:
        given, training = (feeds or {}).get(mode, {}), mode == "training"
        guessed, unknown = complete_feeds(runner, list(fetches), given, training=training)
        bound[mode] = {**guessed, **given}
    # A dropout rate's default switches it off, so training must have fed another.
    specs = dict.fromkeys(t for t in unknown if runner.flow[t].op == "PlaceholderWithDefault")
    specs |= {name: tf.TensorSpec(fed_shape(runner, name), runner.dtype(name)) for name in inputs}
    return Simplified(runner.graph_def, values or runner.model.values, specs, bound, edges(runner))

"""Make two ways of writing dropout draw the same masks, and catch those that draw fewer."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from tfparity._internals.layers import sublayers
from tfparity.checking.report import Finding
from tfparity.checking.rig import Rig
from tfparity.checking.trials.seeds import compare_seeding
from tfparity.graph.flow import COPIES, Array, Flow, Node
from tfparity.graph.noise import Noise
from tfparity.measure import compare
from tfparity.ports.port import is_stock
from tfparity.ports.tracing import Trace

type Total = Callable[[], Array]  # runs one side, and gives a number that all its noise moves

MOST_PATCHES = 300  # each costs a run


def share_masks_of_call(rig: Rig) -> list[Finding]:
    """`share_masks` for a plain call of the port."""
    batch, state, trace = rig.batch(0), rig.revealing_state, rig.trace

    def total(values: Any, names: list[str]) -> Array:
        # Uneven factors, since a plain sum of probabilities is the same for every mask.
        flat = np.concatenate([values[name].ravel() for name in names])
        return np.asarray(np.abs(flat) @ np.random.default_rng(0).random(flat.size))

    def old_total() -> Array:
        return total(
            rig.run_old(rig.setup.outputs, batch, state, training=False), rig.setup.outputs
        )

    def port_total() -> Array:
        return total(rig.run_port(trace, batch, state), trace.outputs)

    return share_masks(rig, trace, old_total, port_total, lambda: None)


def share_masks(
    rig: Rig, trace: Trace, old_total: Total, advance: Total, rewind: Callable[[], None]
) -> list[Finding]:
    """Settle how noise is shared. The findings are due only if nothing else differs."""
    if not trace.draws:
        return []
    old, port, flow = rig.old.runner.noise, trace.noise, rig.old.runner.flow

    def port_total() -> Array:
        total = advance()
        rewind()
        return total

    seeding = compare_seeding(rig, trace, old_total, advance)
    rewind()
    sites = [flow[site] for site in old.drawn if site in flow]
    in_loop = any(map(flow.in_loop, sites))
    mirrors = {site.name for site in sites if _keeps_below(flow, site)}
    schemes: list[tuple[bool, set[str]]] = [(False, set()), (True, set())]
    schemes += [(False, mirrors), (True, mirrors)] if mirrors else []
    for per_feature, mirrored in schemes:
        old.per_feature = port.per_feature = per_feature
        old.mirrored = mirrored
        measure = compare(old_total(), port_total(), "loss")
        if measure.error <= 10 * measure.slack:
            break
    else:  # something else differs: take the likeliest scheme, so that the rules can find it
        old.per_feature = port.per_feature = in_loop
        old.mirrored = mirrors

    if sum(old.counts().values()) == sum(port.counts().values()):
        return seeding
    # The same numbers went to every row or step, so only the count tells one mask from many.
    counts = _effective_draws(old, old_total), _effective_draws(port, port_total)
    return seeding if counts[0] == counts[1] else [_explain_counts(rig, port, *counts)]


def _keeps_below(flow: Flow, site: Node) -> bool:
    """Whether a hand-written dropout keeps where u < p. Libraries keep where u >= 1 - p."""

    def onward(node: Node) -> list[Node]:
        scales = node.op in COPIES | {"Mul", "Add", "AddV2"} and "random_uniform" in node.name
        return flow.children(node) if node is site or scales else []

    return any(node.op in ("Less", "LessEqual") for node in flow.walk([site.name], onward))


def _effective_draws(noise: Noise, loss: Total) -> int:
    """The random numbers that matter. Some keep everything, or fall on steps that go unread."""
    per_feature, noise.per_feature = noise.per_feature, False
    usual, total = loss(), 0
    patches = noise.patches(by_step=True)
    if len(patches) > MOST_PATCHES:
        patches = noise.patches(by_step=False)
    for patch, count in patches.items():
        noise.zeroed = patch
        total += count if loss() != usual else 0
    noise.zeroed, noise.per_feature = None, per_feature
    return total


def _explain_counts(rig: Rig, noise: Noise, tf1: int, port: int) -> Finding:
    cause = f"in training, dropout draws {tf1} numbers a batch in TF1 and {port} in the port"
    layers = [layer for layer, _ in rig.port.code.layers()]
    for layer in layers if tf1 > port else ():
        cells = [part for part in sublayers(layer, recursive=True) if hasattr(part, "state_size")]
        if is_stock(layer) and any(getattr(cell, "dropout", 0) for cell in cells):
            return Finding(
                "forward",
                layer.name,
                f"{cause}: TF1 draws a mask for each time step, `{layer.name}` keeps one for all",
                "put a `Dropout` layer before it, in place of `dropout=`",
                "rnn-input-dropout",
                source=rig.port.code.source(layer),
            )
    cause, fix = (
        f"{cause}: it stands at another place, or a mask is shared along other axes",
        "put it where TF1 has it, with TF1's `noise_shape`",
    )
    dropouts = [layer for layer in layers if "Dropout" in type(layer).__name__]
    drawn, flow = rig.old.runner.noise.counts(), rig.old.runner.flow
    in_tf1 = [drawn[site.name] for site in flow.in_order(name for name in drawn if name in flow)]
    counts = zip(noise.counts().items(), in_tf1, strict=False)
    odd = next((site for (site, theirs), ours in counts if theirs != ours), "")
    dropouts.sort(key=lambda layer: not re.search(rf"/{re.escape(layer.name)}(_\d+)?/", odd))
    if not dropouts:
        return Finding("forward", None, cause, fix)
    return Finding(
        "forward", dropouts[0].name, cause, fix, source=rig.port.code.source(dropouts[0])
    )

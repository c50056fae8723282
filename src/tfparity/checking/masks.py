"""Make two ways of writing dropout draw the same masks, and catch those that draw fewer."""

from collections.abc import Callable
from typing import Any

from tfparity.checking.measure import compare, revealing
from tfparity.checking.report import Finding
from tfparity.checking.sides import Sides
from tfparity.checking.stepping import Stepper
from tfparity.tf1.flow import COPIES
from tfparity.tf1.noise import Noise


def share_masks(sides: Sides, stepper: Stepper) -> list[Finding]:
    """Settle how noise is shared. A finding is due only if nothing else differs."""
    ours, theirs, flow = sides.program.noise, stepper.trace.noise, sides.program.flow
    batch, state, saved = sides.batch(0), revealing(sides.state, sides.links), stepper.save()
    if not stepper.trace.draws:
        return []

    def tf1_loss() -> Any:
        return sides.run_tf1([stepper.loss], batch, state, training=True)[stepper.loss].sum()

    def port_loss() -> Any:
        loss = stepper.run_port(batch, state).loss
        stepper.restore(saved)
        return loss

    def agree() -> bool:
        measure = compare(tf1_loss(), port_loss(), "loss")
        return measure.error <= 10 * measure.slack

    tf1_loss()
    below = {
        site
        for site in ours.drawn
        if site in flow
        and any(
            node.op in ("Less", "LessEqual")
            for node in flow.walk(
                [site],
                lambda n: (
                    flow.children(n)
                    if n.name == site
                    or (n.op in COPIES | {"Mul", "Add", "AddV2"} and "random_uniform" in n.name)
                    else []
                ),
            )
        )
    }
    in_loop = any(site in flow and flow.in_loop(flow[site]) for site in ours.drawn)
    schemes = [(False, set()), (True, set()), *([(False, below), (True, below)] if below else [])]
    for per_feature, mirrored in schemes:
        ours.per_feature = theirs.per_feature = per_feature
        ours.mirrored = mirrored
        if agree():
            break
    else:
        ours.per_feature = theirs.per_feature = in_loop
        ours.mirrored = set()
        return []
    repeats = len(ours.drawn) != len(theirs.drawn)
    if not (ours.per_feature or in_loop or repeats):
        return []
    # The same numbers went to every step, so only the count tells one mask from many.
    counts = _effective_draws(ours, tf1_loss), _effective_draws(theirs, port_loss)
    if counts[0] == counts[1]:
        return []
    recurrent = [
        layer
        for layer, _ in sides.port.layers()
        if getattr(layer, "dropout", 0) or getattr(layer, "recurrent_dropout", 0)
    ]
    layer = next((layer for layer in recurrent if hasattr(layer, "cell")), None)
    cause = (
        f"in training, dropout draws {counts[0]} numbers a batch in TF1 and {counts[1]} in the port"
    )
    if layer and counts[0] > counts[1]:
        return [
            Finding(
                "forward",
                layer.name,
                f"{cause}: TF1 draws a mask for each time step, `{layer.name}` keeps one for all",
                "put a `Dropout` layer before it, in place of `dropout=`",
                "rnn-input-dropout",
                source=sides.port.source(layer),
            )
        ]
    name = next((x.name for x, _ in sides.port.layers() if "Dropout" in type(x).__name__), None)
    return [
        Finding(
            "forward",
            name,
            f"{cause}: a mask is shared along other axes",
            "give it TF1's `noise_shape`",
        )
    ]


def _effective_draws(noise: Noise, loss: Callable[[], Any]) -> int:
    """The random numbers that matter: dropout that keeps everything draws some too."""
    per_feature, noise.per_feature = noise.per_feature, False
    usual, total = loss(), 0
    for site, count in list(noise.drawn.items()):
        noise.reseeded = site
        total += count * bool(loss() != usual)
    noise.reseeded, noise.per_feature = None, per_feature
    return total

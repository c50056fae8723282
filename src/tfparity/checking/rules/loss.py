"""Rules for a loss that differs although the outputs agree."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfparity.checking.report import Finding
from tfparity.checking.rules.evidence import (
    UNKNOWN,
    Evidence,
    at_weight,
    changed,
    constants_near,
    show,
)
from tfparity.checking.stepping import Step
from tfparity.tf1.flow import ADDS, Array, Flow

LOSSES = {
    "MeanSquaredError": {}, "MeanAbsoluteError": {}, "Huber": {}, "Hinge": {}, "LogCosh": {},
    "BinaryCrossentropy": {"from_logits": True},
    "CategoricalCrossentropy": {"from_logits": True},
    "SparseCategoricalCrossentropy": {"from_logits": True},
}  # fmt: skip


@dataclass
class Terms:
    """Each side's loss on one batch, split into the part that reads data and the penalties."""

    data: tuple[float, float]
    penalties: tuple[float, float]
    labels: Array
    output: Array
    weights: Array | None


def _penalties(flow: Flow, loss: str, inputs: list[str], weights: list[str]) -> list[str]:
    """The terms of the loss that depend on weights alone."""
    data, weighted = flow.downstream(inputs), flow.downstream(weights)

    def terms(node: Any) -> list[Any]:
        adds = node.op in ADDS | {"Identity", "Sum", "Cast", "Pack"} and node.name in data
        return flow.parents(node) if adds else []

    return [n.output for n in flow.walk([loss], terms) if n.name in weighted - data]


def _terms(evidence: Evidence, step: Step) -> Terms:
    sides, trace, batch = evidence.sides, evidence.stepper.trace, step.batch
    feeds = list(sides.tf1_feeds(batch, training=True).keys() - sides.train_feeds.keys())
    parts = [part for link in sides.links for part in link.parts]
    ours = _penalties(sides.program.flow, evidence.stepper.loss, feeds, parts)
    theirs = _penalties(
        trace.flow, str(trace.loss), trace.inputs, list(trace.weight_nodes.values())
    )
    values = sides.run_tf1(ours, batch, step.state, training=True) if ours else {}
    result = sides.run_port(trace, batch, step.state)
    a = sum(float(values[name].sum()) for name in ours)
    b = sum(float(result[name].sum()) for name in theirs)
    labels = (batch.labels or batch.inputs)[0]
    weights = batch.labels[1] if len(batch.labels) == 2 and len(trace.outputs) == 1 else None
    output = result[trace.outputs[0]]
    if weights is None and batch.lengths is not None and output.ndim == 3:
        weights = (np.arange(output.shape[1]) < batch.lengths[:, None]).astype(np.float32)
    return Terms(
        (float(step.tf1.loss) - a, float(step.port.loss) - b), (a, b), labels, output, weights
    )


def _same(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=1e-4)


def _finding(evidence: Evidence, cause: str, fix: str, difference: str | None = None) -> Finding:
    return Finding("loss", None, cause, fix, difference, evidence.stepper.loss.partition(":")[0])


def penalty(evidence: Evidence, step: Step) -> Finding | None:
    terms, sides = _terms(evidence, step), evidence.sides
    (ours, theirs), layers = terms.penalties, [layer for layer, _ in sides.port.layers()]
    if _same(ours, theirs):
        return None
    cause = f"the weight penalty (regularization) is {ours:.5g} in TF1 and {theirs:.5g} in the port"
    regularized = any(weight.regularizer for weight in sides.weights) or any(
        x.activity_regularizer for x in layers
    )
    failing = evidence.in_flow_order(step.failing("gradients"))
    halved = [i for i in failing if _same_penalty_doubled(step, sides, i)]
    if _same(2 * ours, theirs) or halved:
        l2 = (
            getattr(sides.weights[(halved or failing)[0]].regularizer, "l2", None)
            if failing
            else None
        )
        fix = (
            f"pass `L2({show(float(l2) / 2)})`, not {show(float(l2))}"
            if l2
            else "halve the coefficient"
        )
        words = f"{cause}: TF1's L2 penalty includes a factor of one half", fix, "l2-penalty"
    elif not theirs and regularized:
        return _finding(
            evidence,
            f"{cause}: `train_step` leaves out `model.losses`",
            "add them, or call `compute_loss`",
            "penalties-left-out",
        )
    elif not theirs:
        words = (
            cause,
            "give the layers TF1's regularizers, with half its L2 coefficient",
            "l2-penalty",
        )
    else:
        fix = (
            f"scale the coefficients by {ours / theirs:.4g}, or penalize the weights that TF1 does"
        )
        words = cause, fix if ours else "remove the regularizers", "l2-penalty"
    if failing and _same(*terms.data):
        return at_weight(sides, "loss", (halved or failing)[0], *words)
    return _finding(evidence, *words)


def _same_penalty_doubled(step: Step, sides: Any, index: int) -> bool:
    l2 = getattr(sides.weights[index].regularizer, "l2", None)
    if not l2 or index not in step.tf1.gradients or index not in step.port.gradients:
        return False
    extra = float(l2) * sides.pairing.links[index].value(step.state)
    return bool(
        np.allclose(
            step.port.gradients[index] - step.tf1.gradients[index],
            extra,
            1e-2,
            1e-2 * np.abs(extra).max(),
        )
    )


def _port_loss(evidence: Evidence) -> Any:
    loss = evidence.sides.port.model.loss
    return keras.losses.get(loss) if isinstance(loss, str) else loss


def _gives(terms: Terms, loss: Callable[..., Any]) -> bool:
    """Whether this loss of the port's output is TF1's."""
    for weights in [None] if terms.weights is None else [None, terms.weights]:
        arguments = [tf.constant(x) for x in (terms.labels, terms.output, weights) if x is not None]
        try:
            if _same(float(np.mean(loss(*arguments))), terms.data[0]):
                return True
        except (ValueError, TypeError, tf.errors.InvalidArgumentError):
            continue  # not a loss for labels of this shape
    return False


def _settings(evidence: Evidence, options: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    sides, flow = evidence.sides, evidence.sides.program.flow
    labels = [source.tensor for source in sides.generator.labels] or sides.ends.inputs
    nodes = flow.in_order(flow.upstream([evidence.stepper.loss]) & flow.downstream(labels))
    constants = constants_near(flow, nodes[-80:])
    for name, old in options.items():
        if isinstance(old, bool):
            yield name, not old
        elif isinstance(old, float | int) and name != "axis":
            yield from ((name, round(new, 7)) for c in (0.0, *constants) for new in (c, 1 - c))


def setting(evidence: Evidence, step: Step) -> Finding | None:
    loss, terms = _port_loss(evidence), _terms(evidence, step)
    if not isinstance(loss, keras.Loss):
        if getattr(loss, "__name__", "").endswith("crossentropy") and _gives(
            terms, lambda y, p: loss(y, p, from_logits=True)
        ):
            cause = "TF1's loss takes logits, the port's loss takes them for probabilities (from_logits False)"
            return _finding(
                evidence,
                cause,
                "use the loss class with `from_logits=True`",
                "loss-on-probabilities",
            )
        return None
    options = getattr(loss, "_fn_kwargs", {})
    for name, new in _settings(evidence, options or vars(loss)):
        with changed([loss], {name: new, "_fn_kwargs": {**options, name: new}}):
            confirmed = _gives(terms, loss)
        if confirmed:
            cause = f"TF1's loss uses {name} {show(new)}, the port's uses {show((options or vars(loss))[name])}"
            slug = "loss-on-probabilities" if name == "from_logits" else None
            return _finding(evidence, cause, f"pass `{name}={show(new)}`", slug)
    return None


def reduction(evidence: Evidence, step: Step) -> Finding | None:
    terms = _terms(evidence, step)
    if not terms.data[1]:
        return None
    ratio, shape = terms.data[0] / terms.data[1], terms.output.shape
    cause = f"TF1's loss is {ratio:.5g} times the port's"
    others = [s for _, s in evidence.steps if len(s.batch.inputs[0]) != shape[0] and s.port.loss]
    constant = any(_same(float(s.tf1.loss / s.port.loss), ratio) for s in others)
    if terms.weights is not None and not constant:
        weights = terms.weights
        counts = {
            "the count of non-zero weights": np.count_nonzero(weights),
            "the sum of the weights": weights.sum(),
            "the count of all elements": weights.size,
        }
        for (ours, a), (theirs, b) in ((x, y) for x in counts.items() for y in counts.items()):
            if a != b and _same(ratio, b / a):
                fix = 'use `tfparity.compat.WeightedLoss`, or for weights of 0 and 1 `reduction="mean_with_sample_weight"`'
                fix = fix if "non-zero" in ours else f"divide by {ours}"
                return _finding(
                    evidence,
                    f"{cause}: TF1 divides by {ours}, the port by {theirs}",
                    fix,
                    "weighted-loss",
                )
    sizes = {
        "the batch": shape[0],
        "every position": math.prod(shape[:-1]),
        "the last axis": shape[-1],
        "every element": math.prod(shape),
        "all but the batch axis": math.prod(shape[1:]),
    }
    if constant:
        sizes = {name: size for name, size in sizes.items() if name.endswith("axis")}
    for over, size in sizes.items():
        if size > 1 and _same(ratio, size):
            fix = (
                'pass `reduction="sum"`'
                if size in (shape[0], math.prod(shape[:-1])) and not constant
                else "sum directly: Keras's losses average the last axis"
            )
            slug = "estimator-loss" if over == "the batch" else "summed-squared-error"
            return _finding(
                evidence, f"{cause}: TF1 takes the sum over {over}, the port the mean", fix, slug
            )
        if size > 1 and _same(ratio, 1 / size):
            return _finding(
                evidence,
                f"{cause}: TF1 takes the mean over {over}, the port the sum",
                "average, as the default reduction does",
            )
    if constant:
        return _finding(evidence, f"{cause}, on every batch", f"scale the loss by {ratio:.5g}")
    return None


def other_loss(evidence: Evidence, step: Step) -> Finding | None:
    terms, loss = _terms(evidence, step), _port_loss(evidence)
    own = getattr(loss, "__name__", type(loss).__name__)
    own += " with other arguments" * (own in LOSSES)
    for name, arguments in LOSSES.items():
        for given in [arguments, {}] if arguments else [{}]:
            if _gives(terms, getattr(keras.losses, name)(**given)):
                spelling = f"{name}({'from_logits=True' if given else ''})"
                return _finding(
                    evidence,
                    f"TF1's loss is {spelling}, the port's is {own}",
                    f"use `keras.losses.{spelling}`",
                )
    return None


def broadcast(evidence: Evidence, step: Step) -> Finding | None:
    sides = evidence.sides
    terms = _terms(evidence, step)
    if terms.labels.ndim == 1 and terms.output.shape[1:] == (1,) and sides.generator.labels:
        square = np.mean(np.square(terms.output - terms.labels))
        if _same(float(square), terms.data[0]):
            cause = "TF1 subtracts labels of shape [n] from predictions of [n, 1], which compares every pair of rows"
            return _finding(
                evidence,
                cause,
                "this is likely a fault of the TF1 model: decide whether to keep it",
            )
    return None


def unknown(evidence: Evidence, step: Step) -> Finding:
    cause = f"{UNKNOWN}: the outputs agree, but the loss is {float(step.tf1.loss):.6g} in TF1 and {float(step.port.loss):.6g} in the port"
    return _finding(
        evidence, cause, "compare the loss functions, their weights and any penalty on activations"
    )

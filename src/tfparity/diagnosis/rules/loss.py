"""Rules for a loss that differs although the outputs agree."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfparity.checking.findings import show
from tfparity.checking.report import Finding
from tfparity.checking.stages.evidence import Evidence
from tfparity.checking.stages.stepping import Step
from tfparity.diagnosis.rules.evidence import UNKNOWN, at_loss, changed, constants_near
from tfparity.graph.flow import Array, Node

PLAIN_LOSSES = ["MeanSquaredError", "MeanAbsoluteError", "Huber", "Hinge", "LogCosh"]
ENTROPIES = ["BinaryCrossentropy", "CategoricalCrossentropy", "SparseCategoricalCrossentropy"]


@dataclass
class Terms:
    """One batch as the loss function sees it, and each side's loss without its penalties."""

    tf1: float
    port: float
    labels: Array
    output: Array
    weights: Array | None

    def given_by(self, loss: Callable[..., Any]) -> bool:
        """Whether this loss of the port's output is TF1's."""
        for weights in [[]] if self.weights is None else [[], [self.weights]]:
            arguments = map(tf.constant, (self.labels, self.output, *weights))
            try:
                if same(float(np.mean(loss(*arguments))), self.tf1):
                    return True
            except ValueError, TypeError, tf.errors.InvalidArgumentError:
                continue  # not a loss for labels of this shape
        return False


def terms_of(evidence: Evidence, step: Step) -> Terms:
    trace, batch = evidence.stepper.trace, step.batch
    output = evidence.rig.run_port(trace, batch, step.state)[trace.returned[0]]
    weights = batch.labels[1] if len(batch.labels) == 2 and len(trace.returned) == 1 else None
    if weights is None and batch.lengths is not None and output.ndim == 3:
        weights = (np.arange(output.shape[1]) < batch.lengths[:, None]).astype(np.float32)
    labels = (batch.labels or batch.inputs)[0]
    return Terms(step.tf1.data_loss, step.port.data_loss, labels, output, weights)


def same(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=1e-4)


def _port_loss(evidence: Evidence) -> Any:
    loss = evidence.rig.port.model.loss
    return keras.losses.get(loss) if isinstance(loss, str) else loss


def _loss_ops(evidence: Evidence) -> list[Node]:
    """TF1's ops between the labels and the loss."""
    rig, flow = evidence.rig, evidence.rig.old.runner.flow
    labels = [source.tensor for source in rig.setup.generator.labels] or rig.old.ends.inputs
    return flow.in_order(flow.upstream([evidence.stepper.loss]) & flow.downstream(labels))[-80:]


def _settings(evidence: Evidence, options: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    constants = [0.0, *constants_near(evidence.rig.old.runner.flow, _loss_ops(evidence))]
    for name, old in options.items():
        if isinstance(old, bool):
            yield name, not old
        elif isinstance(old, float | int) and name != "axis":
            yield from ((name, round(new, 7)) for c in constants for new in (c, 1 - c))


def setting(evidence: Evidence, step: Step) -> Finding | None:
    loss, terms = _port_loss(evidence), terms_of(evidence, step)
    if not isinstance(loss, keras.Loss):
        return None
    arguments = getattr(loss, "_fn_kwargs", {})
    options = arguments or vars(loss)
    for name, new in _settings(evidence, options):
        with changed([loss], {name: new, "_fn_kwargs": {**arguments, name: new}}):
            confirmed = terms.given_by(loss)
        if confirmed:
            cause = f"TF1's loss uses {name} {show(new)}, the port's uses {show(options[name])}"
            slug = "loss-on-probabilities" if name == "from_logits" else None
            return at_loss(evidence, cause, f"pass `{name}={show(new)}`", slug)
    return None


def logits_for_probabilities(evidence: Evidence, step: Step) -> Finding | None:
    """A loss given by its name has no settings, and takes probabilities."""
    loss = _port_loss(evidence)
    named_entropy = getattr(loss, "__name__", "").endswith("crossentropy")
    if not named_entropy or not terms_of(evidence, step).given_by(partial(loss, from_logits=True)):
        return None
    cause = "TF1's loss takes logits, the port's takes them for probabilities (from_logits False)"
    fix = "use the loss class with `from_logits=True`"
    return at_loss(evidence, cause, fix, "loss-on-probabilities")


def guarded_logarithm(evidence: Evidence, step: Step) -> Finding | None:
    """A hand-written cross-entropy keeps its probabilities from 0, which Keras need not."""
    flow, terms = evidence.rig.old.runner.flow, terms_of(evidence, step)
    nearest = float(np.minimum(terms.output, 1 - terms.output).min())
    logarithms = [flow[name] for name in flow.upstream([evidence.stepper.loss])]
    for node in flow.in_order(node.name for node in logarithms if node.op == "Log"):
        guards = [c for c in constants_near(flow, [node]) if 0 < c < 1e-4]
        if guards and 0 <= nearest < 1e5 * guards[0] and _is_slight(terms, nearest, guards[0]):
            guard = show(guards[0])
            cause = (
                f"TF1 guards the logarithm of its probabilities with {guard}, and the port's loss "
                f"does not do so alike. They part near 0 and 1: here within {nearest:.1g} of them"
            )
            fix = f"write the loss as TF1 does, with its {guard}, to train as it did"
            finding = at_loss(evidence, cause, fix, "loss-on-probabilities")
            finding.tf1_op = node.name
            return finding
    return None


def _is_slight(terms: Terms, probability: float, guard: float) -> bool:
    """Whether the guard can account for the difference: it moves a logarithm by guard / p."""
    return abs(terms.tf1 - terms.port) <= 2 * terms.output.size * guard / max(probability, 1e-30)


def other_loss(evidence: Evidence, step: Step) -> Finding | None:
    terms, loss = terms_of(evidence, step), _port_loss(evidence)
    own = getattr(loss, "__name__", type(loss).__name__)
    own += " with other arguments" if own in PLAIN_LOSSES + ENTROPIES else ""
    plain = ((name, False) for name in PLAIN_LOSSES)
    for name, logits in [*plain, *itertools.product(ENTROPIES, (True, False))]:
        arguments = {"from_logits": True} if logits else {}
        if terms.given_by(getattr(keras.losses, name)(**arguments)):
            spelling = f"{name}({'from_logits=True' if logits else ''})"
            cause = f"TF1's loss is {spelling}, the port's is {own}"
            return at_loss(evidence, cause, f"use `keras.losses.{spelling}`")
    return None


def output_weights(evidence: Evidence, step: Step) -> Finding | None:
    """Fit TF1's loss, over all the steps, as a weighted sum of the port's loss for each output."""
    losses, count = evidence.rig.port.model.loss, len(evidence.rig.setup.outputs)
    losses = keras.tree.flatten(losses) * (1 if keras.tree.is_nested(losses) else count)
    steps = [other for _, other in evidence.steps if other.port.outputs]
    if not 1 < count == len(losses) == len(step.batch.labels) < len(steps) - 1:
        return None
    rows = []
    for other in steps:
        parts = zip(losses, other.batch.labels, other.port.outputs, strict=False)
        row = [np.mean(keras.losses.get(f)(tf.constant(y), tf.constant(p))) for f, y, p in parts]
        rows.append(np.array(row, float) / other.tf1.data_loss)
    weights = np.linalg.lstsq(np.array(rows), np.ones(len(rows)))[0]
    if not np.allclose(np.array(rows) @ weights, 1, rtol=1e-4):
        return None
    wanted = f"[{', '.join(f'{weight:.4g}' for weight in weights)}]"
    cause = f"TF1 weighs the losses of the outputs by {wanted}, the port otherwise"
    return at_loss(evidence, cause, f"pass `loss_weights={wanted}` to `compile`")


def broadcast(evidence: Evidence, step: Step) -> Finding | None:
    terms = terms_of(evidence, step)
    if terms.labels.ndim != 1 or terms.output.shape[1:] != (1,):
        return None
    if not same(float(np.mean(np.square(terms.output - terms.labels))), terms.tf1):
        return None
    cause = (
        "TF1 subtracts labels of shape [n] from predictions of [n, 1], "
        "which compares every pair of rows"
    )
    fix = "this is likely a fault of the TF1 model: decide whether to keep it"
    return at_loss(evidence, cause, fix)


def unknown(evidence: Evidence, step: Step) -> Finding:
    cause = (
        f"{UNKNOWN}: the outputs agree, but the loss is {float(step.tf1.loss):.6g} in TF1 "
        f"and {float(step.port.loss):.6g} in the port"
    )
    fix = "compare the loss functions, their weights and any penalty on activations"
    return at_loss(evidence, cause, fix)

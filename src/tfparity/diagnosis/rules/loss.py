"""Rules for a loss that differs although the outputs agree."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest import mock

import keras
import numpy as np
import tensorflow as tf

from tfparity._internals.optimizers import loss_arguments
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
    output = np.zeros([len(batch.inputs[0]), 1], np.float32)  # a step need not call the model
    if trace.returned:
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
    return flow.in_order(flow.upstream([evidence.loss]) & flow.downstream(labels))[-80:]


def _settings(evidence: Evidence, options: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    constants = [0.0, *constants_near(evidence.rig.old.runner.flow, _loss_ops(evidence))]
    for name, old in options.items():
        if isinstance(old, bool):
            yield name, not old
        elif isinstance(old, float | int) and name != "axis":
            values = (round(new, 7) for c in constants for new in (c, 1 - c))
            yield from ((name, new) for new in values if new != old)


def _other_setting(evidence: Evidence, loss: Any, agrees: Callable[[], bool]) -> Finding | None:
    if not isinstance(loss, keras.Loss):
        return None
    arguments = loss_arguments(loss)
    options = dict(arguments or vars(loss))
    for name, new in _settings(evidence, options):
        with changed([loss], {name: new}), mock.patch.dict(arguments, {name: new}):
            confirmed = agrees()
        if confirmed:
            cause = f"TF1's loss uses {name} {show(new)}, the port's uses {show(options[name])}"
            slug = "loss-on-probabilities" if name == "from_logits" else None
            return at_loss(evidence, cause, f"pass `{name}={show(new)}`", slug)
    return None


def setting(evidence: Evidence, step: Step) -> Finding | None:
    loss, terms = _port_loss(evidence), terms_of(evidence, step)
    return _other_setting(evidence, loss, lambda: terms.given_by(loss))


def setting_of_one(evidence: Evidence, step: Step) -> Finding | None:
    """Of the losses on several outputs."""
    if not (losses := _by_output(evidence)):
        return None
    given = evidence.rig.port.model.get_compile_config()["loss_weights"]
    weights = np.array(keras.tree.flatten(given) if given else [1] * len(losses), float)

    def agrees() -> bool:
        return np.allclose(_shares(evidence, losses) @ weights, 1, rtol=1e-4)

    for loss in losses:
        if finding := _other_setting(evidence, loss, agrees):
            finding.fix += f" to {type(loss).__name__}"
            return finding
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
    logarithms = [flow[name] for name in flow.upstream([evidence.loss])]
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
    own = getattr(loss, "__name__", type(loss).__name__) if loss else "the one in its train_step"
    own += " with other arguments" if own in PLAIN_LOSSES + ENTROPIES else ""
    for other in _stock_losses():
        if terms.given_by(other):
            cause = f"TF1's loss is {_name(other)}, the port's is {own}"
            return at_loss(evidence, cause, f"use `keras.losses.{_name(other)}`")
    return None


def _by_output(evidence: Evidence) -> list[Any]:
    """The port's loss for each of its outputs, if it has several."""
    losses, count = evidence.rig.port.model.loss, len(evidence.rig.setup.outputs)
    losses = keras.tree.flatten(losses) * (1 if keras.tree.is_nested(losses) else count)
    labelled = len(evidence.rig.setup.generator.labels) == count and evidence.stepper.outputs
    return losses if labelled and 1 < count == len(losses) and all(losses) else []


def _shares(evidence: Evidence, losses: Sequence[Any]) -> Array:
    """By step and output: that loss, as a share of TF1's whole loss."""
    steps = [other for *_, other in evidence.steps if other.tf1.losses]
    rows = []
    for other in steps:
        parts = zip(losses, other.batch.labels, other.port.outputs, strict=False)
        row = [np.mean(keras.losses.get(f)(tf.constant(y), tf.constant(p))) for f, y, p in parts]
        rows.append(np.array(row, float) / other.tf1.data_loss)
    return np.array(rows)


def _fitted_weights(evidence: Evidence, losses: Sequence[Any]) -> Array | None:
    """With which TF1's loss is, at every step, the weighted sum of these."""
    try:
        shares = _shares(evidence, losses)
    except ValueError, tf.errors.InvalidArgumentError:
        return None  # not a loss for labels of this shape
    if not np.isfinite(shares).all():
        return None
    weights = np.linalg.lstsq(shares, np.ones(len(shares)))[0]
    fits = len(shares) > len(losses) + 1 and np.allclose(shares @ weights, 1, rtol=1e-4)
    return weights if fits else None


def _spelled_weights(weights: Array) -> str:
    return f"[{', '.join(f'{weight:.4g}' for weight in weights)}]"


def output_weights(evidence: Evidence, step: Step) -> Finding | None:
    losses = _by_output(evidence)
    if not losses or (weights := _fitted_weights(evidence, losses)) is None:
        return None
    cause = (
        f"TF1 weighs the losses of the outputs by {_spelled_weights(weights)}, the port otherwise"
    )
    return at_loss(evidence, cause, f"pass `loss_weights={_spelled_weights(weights)}` to `compile`")


def swapped(evidence: Evidence, step: Step) -> Finding | None:
    """The port's losses in another order, or another stock loss on one output."""
    losses = _by_output(evidence)
    if not losses or _fitted_weights(evidence, losses) is not None:
        return None
    orders = list(itertools.islice(itertools.permutations(losses), 1, 24))
    singles = [
        [*losses[:i], f, *losses[i + 1 :]] for i in range(len(losses)) for f in _stock_losses()
    ]
    for number, wanted in enumerate([*orders, *singles]):
        if (weights := _fitted_weights(evidence, wanted)) is not None:
            ours, theirs = (f"[{', '.join(map(_name, each))}]" for each in (wanted, losses))
            cause = f"TF1's losses, by output, are {ours}, and the port's are {theirs}"
            cause += ": they are swapped" if number < len(orders) else ""
            weighed = (
                ""
                if np.allclose(weights, 1, 1e-3)
                else f", loss_weights={_spelled_weights(weights)}"
            )
            return at_loss(evidence, cause, f"pass `loss={ours}{weighed}` to `compile`")
    return None


def _stock_losses() -> list[Any]:
    plain = [getattr(keras.losses, name)() for name in PLAIN_LOSSES]
    kinds = itertools.product(ENTROPIES, (True, False))
    return plain + [getattr(keras.losses, name)(from_logits=logits) for name, logits in kinds]


def _name(loss: Any) -> str:
    if not isinstance(loss, keras.Loss):
        return str(getattr(loss, "__name__", show(loss)))
    return f"{type(loss).__name__}({'from_logits=True' * bool(getattr(loss, 'from_logits', 0))})"


def broadcast(evidence: Evidence, step: Step) -> Finding | None:
    """One side holds a column against a row, and so compares every pair of examples."""
    terms = terms_of(evidence, step)
    if not terms.labels.size == terms.output.size == len(terms.output) > 1:
        return None
    labels, output = terms.labels.ravel(), terms.output.ravel()
    for distance, total in itertools.product((np.square, np.abs), (np.mean, np.sum)):
        rows, pairs = (float(total(distance(each - labels))) for each in (output, output[:, None]))
        cause = (
            "labels of shape [n] against predictions of [n, 1], and so compares every pair of rows"
        )
        if same(pairs, terms.tf1) and same(rows, terms.port):
            fix = "this is likely a fault of the TF1 model: decide whether to keep it"
            return at_loss(evidence, f"TF1 broadcasts {cause}", fix)
        if same(rows, terms.tf1) and same(pairs, terms.port):
            fix = "give the labels and the predictions the same shape"
            return at_loss(evidence, f"the port's loss broadcasts {cause}", fix)
    return None


def unknown(evidence: Evidence, step: Step) -> Finding:
    cause = (
        f"{UNKNOWN}: the outputs agree, but the loss is {float(step.tf1.loss):.6g} in TF1 "
        f"and {float(step.port.loss):.6g} in the port"
    )
    fix = "compare the loss functions, their weights and any penalty on activations"
    return at_loss(evidence, cause, fix)

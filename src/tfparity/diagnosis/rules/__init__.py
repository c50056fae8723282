"""Name the cause of a difference.

A rule is a function that looks at the evidence and returns a finding, or None if the cause is not
its own. The first rule of a stage that answers is believed, so the more specific come first.
"""

import warnings
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any

from tfparity.checking.report import Finding
from tfparity.checking.stages.evidence import Evidence
from tfparity.checking.stages.stepping import Step
from tfparity.checking.verdict import Stage
from tfparity.diagnosis.divergence import Divergence
from tfparity.diagnosis.rules import (
    clipping,
    gradients,
    loss,
    operations,
    order,
    penalty,
    rates,
    reduction,
    settings,
    sparse,
    state,
    update,
    values,
)
from tfparity.diagnosis.rules.evidence import UNKNOWN as UNKNOWN

FORWARD: list[Callable[[Divergence], Finding | None]] = [
    operations.gru_reset,
    values.dropout,
    operations.resize,
    operations.norm_axes,
    operations.where_with_a_vector,
    operations.skip_connection,
    values.attention_mask,
    values.shifted_channels,
    order.rearranged,
    values.activation,
    values.clipped,
    operations.other_operation,
    operations.other_attribute,
    operations.explicit_padding,
    values.rescaled,
]
TRAINING: dict[Stage, list[Callable[[Evidence, Step], Finding | None]]] = {
    "loss": [
        penalty.in_loss,
        loss.output_weights,
        loss.setting,
        loss.logits_for_probabilities,
        reduction.ratio,
        loss.guarded_logarithm,
        loss.other_loss,
        loss.broadcast,
    ],
    "gradients": [
        gradients.frozen,
        gradients.stopped,
        penalty.in_gradient,
        gradients.scaled,
        loss.guarded_logarithm,
    ],
    "update": [
        update.kind,
        rates.several_rates,
        rates.rate,
        update.setting,
        update.constraint,
        clipping.gradients,
        update.slot_start,
        update.weight_decay,
        update.extra_step,
        sparse.rows,
        rates.momentum_and_rate,
        rates.step_size,
    ],
    "state": [state.averages, state.not_updated, state.momentum, state.variance],
}
FALLBACKS = {
    "loss": loss.unknown,
    "gradients": gradients.unknown,
    "update": update.unknown,
    "state": state.unknown,
}


def explain_forward(divergence: Divergence) -> tuple[Finding, AbstractContextManager[Any] | None]:
    """The cause and, where it is a setting of a layer, a context in which that is mended."""
    finding, repair = _first([settings.confirm_setting], divergence) or (None, None)
    return finding or _first(FORWARD, divergence) or operations.unknown(divergence), repair


def explain(stage: Stage, evidence: Evidence, step: Step) -> Finding:
    finding: Finding = _first(TRAINING[stage], evidence, step) or FALLBACKS[stage](evidence, step)
    if measures := [step.measures[stage][key] for key in step.failing(stage)]:
        finding.error = max(measure.relative(measure.error) for measure in measures)
    return finding


def _first(rules: Iterable[Callable[..., Any]], *evidence: Any) -> Any:
    for rule in rules:
        try:
            with warnings.catch_warnings(action="ignore"):  # Keras remarks on each wrong guess
                answer = rule(*evidence)
            if answer:
                return answer
        except Exception as error:
            # The difference stands, and its place is known, even if a rule cannot read the graph.
            warnings.warn(f"the rule {rule.__name__} failed: {error!r}", stacklevel=1)
    return None

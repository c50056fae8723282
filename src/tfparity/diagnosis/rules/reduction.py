"""Rules for a loss that is a multiple of TF1's: a sum for a mean, or another divisor."""

import itertools
import math

import numpy as np

from tfparity.checking.report import Finding
from tfparity.checking.stages.evidence import Evidence
from tfparity.checking.stages.stepping import Step
from tfparity.diagnosis.rules.evidence import at_loss
from tfparity.diagnosis.rules.loss import Terms, same, terms_of
from tfparity.graph.flow import Array


def ratio(evidence: Evidence, step: Step) -> Finding | None:
    terms = terms_of(evidence, step)
    if not terms.port or abs(terms.tf1 / terms.port - 1) < 0.005:
        return None
    factor = terms.tf1 / terms.port
    # A factor that is the same for batches of another size is not the size of the batch.
    constant = any(
        same(other.tf1.data_loss, factor * other.port.data_loss)
        for *_, other in evidence.steps
        if other.tf1.losses and len(other.batch.inputs[0]) != len(step.batch.inputs[0])
    )
    words = None
    if terms.weights is not None and not constant:
        words = _divisor(factor, terms.weights)
    words = words or _sum_or_mean(factor, terms, constant=constant)
    if words is None and constant:
        words = "that is so on every batch", f"scale the loss by {factor:.5g}", None
    if words is None:
        return None
    cause, fix, difference = words
    return at_loss(
        evidence, f"TF1's loss is {factor:.5g} times the port's: {cause}", fix, difference
    )


def _divisor(factor: float, weights: Array) -> tuple[str, str, str | None] | None:
    counts = {
        "the count of non-zero weights": float(np.count_nonzero(weights)),
        "the sum of the weights": float(weights.sum()),
        "the count of all elements": float(weights.size),
    }
    for ours, theirs in itertools.permutations(counts, 2):
        if same(factor * counts[ours], counts[theirs]):
            fix = f"divide by {ours}"
            if "non-zero" in ours:
                fix = (
                    "use `tfparity.compat.WeightedLoss`, or for weights of 0 and 1 "
                    '`reduction="mean_with_sample_weight"`'
                )
            return f"TF1 divides by {ours}, the port by {theirs}", fix, "weighted-loss"
    return None


def _sum_or_mean(
    factor: float, terms: Terms, *, constant: bool
) -> tuple[str, str, str | None] | None:
    shape = terms.output.shape
    of_rows = {"the batch": shape[0], "every position": math.prod(shape[:-1])}
    in_a_row = {"the last axis": shape[-1], "all but the batch axis": math.prod(shape[1:])}
    sizes = in_a_row if constant else of_rows | in_a_row | {"every element": math.prod(shape)}
    for over, size in sizes.items():
        if same(factor, size):
            fix = "sum directly: Keras's losses average the last axis"
            fix = 'pass `reduction="sum"`' if over in of_rows else fix
            difference = "estimator-loss" if over == "the batch" else "summed-squared-error"
            return f"TF1 takes the sum over {over}, the port the mean", fix, difference
        if same(factor * size, 1):
            fix = "average, as the default reduction does"
            return f"TF1 takes the mean over {over}, the port the sum", fix, None
    return None

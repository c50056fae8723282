"""Find the stock loss that a term amounts to.

Libraries spell one loss in dozens of ways, so the term is not matched but tried: it is run beside
each stock loss, on mild and on extreme predictions, in batches of two sizes.
"""

import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import keras
import numpy as np
import tensorflow as tf

from tfparity.errors import InputError
from tfparity.graph.original import Recipe
from tfparity.graph.simplify.running import run
from tfparity.graph.simplify.stored import Array, Stored
from tfparity.graph.simplify.values import Input, Op, Value, walk
from tfparity.model.training.regime import Term, built

TRIALS = [(5, 1.0), (3, 12.0)]  # the size of each open axis, and the spread of the predictions
HEADS = {"Softmax": keras.activations.softmax, "Sigmoid": keras.activations.sigmoid}
DISTANCES = ["MeanSquaredError", "MeanAbsoluteError", "Huber", "LogCosh", "Hinge", "SquaredHinge"]
CLIPPED = {
    "CategoricalCrossentropy": "compat.clipped_categorical_crossentropy",
    "SparseCategoricalCrossentropy": "compat.clipped_sparse_categorical_crossentropy",
    "BinaryCrossentropy": "compat.clipped_binary_crossentropy",
}


@dataclass(frozen=True)
class StockLoss:
    """A term is `factor` times this loss of the labels, the predictions and the sample weights."""

    recipe: Recipe
    factor: float
    labels: tuple[Input, ...]  # and then the sample weights, if there are any


def labels_of(term: Value, predictions: Value) -> list[Input] | None:
    """What else a term reads, or None if it reads weights or does not read the predictions."""
    behind = walk([term], {predictions})
    if any(isinstance(value, Stored) and value.kind == "variable" for value in behind):
        return None
    if not any(predictions in value.inputs for value in behind if isinstance(value, Op)):
        return None
    return [value for value in behind if isinstance(value, Input)]


def stock_loss(term: Term, predictions: Value) -> StockLoss | None:
    """Keras reaches behind a softmax or a sigmoid for the logits, so the term may do so too."""
    scores, head = predictions, None
    if isinstance(predictions, Op) and predictions.type in HEADS:
        scores, head = predictions.inputs[0], predictions.type
    labels = labels_of(term.value, scores)
    if not labels or len(labels) > 2 or not scores.shape or any(x.shape == () for x in labels):
        return None
    found = [
        each
        for order in dict.fromkeys([tuple(labels), tuple(labels[::-1])])
        for each in _agreeing(term, scores, head, order)
    ]
    return min(found, key=lambda each: each.factor != 1, default=None)


def _agreeing(
    term: Term, scores: Value, head: str | None, labels: tuple[Input, ...]
) -> Iterator[StockLoss]:
    batches = [_batch(scores, labels, size, spread) for size, spread in TRIALS]
    try:
        wanted = [
            float(
                run([term.value], dict(zip([scores, *labels], batch, strict=True)), "training")[0]
            )
            for batch in batches
        ]
    except InputError, tf.errors.OpError, ValueError, TypeError:
        return
    sparse = batches[0][1].size < batches[0][0].size
    for recipe in _candidates(head, sparse=sparse, weighted=len(labels) > 1):
        try:
            with warnings.catch_warnings(action="ignore"):  # Keras remarks on unlikely shapes
                got = [_loss(recipe, head, *batch) for batch in batches]
        except tf.errors.OpError, ValueError:
            continue
        factor = float(f"{wanted[0] / got[0]:.5g}") if got[0] else math.nan
        # The logarithm of a saturated softmax is infinite, where Keras still has an answer.
        pairs = [(a, b) for a, b in zip(wanted, got, strict=True) if math.isfinite(a)]
        if factor > 0 and all(math.isclose(a, factor * b, rel_tol=3e-6) for a, b in pairs):
            yield StockLoss(recipe, factor * term.factor, labels)


def _loss(recipe: Recipe, head: str | None, scores: Array, labels: Array, *weights: Array) -> float:
    predictions = HEADS[head](tf.constant(scores)) if head else tf.constant(scores)
    loss = built(recipe)
    if not isinstance(loss, keras.Loss):
        return float(tf.reduce_mean(loss(labels, predictions) * (weights[0] if weights else 1)))
    return float(loss(labels, predictions, *weights))


def _candidates(head: str | None, *, sparse: bool, weighted: bool) -> Iterator[Recipe]:
    entropies = ["CategoricalCrossentropy"] * (head != "Sigmoid")
    entropies = [f"Sparse{name}" for name in entropies] if sparse else entropies
    entropies += ["BinaryCrossentropy"] * (head != "Softmax" and not sparse)
    plain = [Recipe(f"losses.{name}", {"from_logits": not head}) for name in entropies]
    plain += [Recipe(f"losses.{name}", {}) for name in DISTANCES if not sparse]
    clipped = [Recipe(CLIPPED[name]) for name in entropies if head]
    yield from plain
    yield from (Recipe(each.kind, {**(each.settings or {}), "reduction": "sum"}) for each in plain)
    yield from clipped
    if weighted:
        yield from (Recipe("compat.WeightedLoss", {"loss": each}) for each in (*plain, *clipped))


def _batch(scores: Value, labels: Sequence[Input], size: int, spread: float) -> list[Array]:
    """Scores, labels and perhaps sample weights."""
    random = np.random.default_rng(size)
    shape = tuple(each or size + axis for axis, each in enumerate(scores.shape or ()))

    def fitted(value: Input, otherwise: tuple[int, ...]) -> tuple[int, ...]:
        if value.shape is None or len(value.shape) > len(shape) + 1:
            return otherwise
        return tuple(own or other for own, other in zip(value.shape, (*shape, 1), strict=False))

    whole = not labels[0].dtype.startswith("float")
    sizes = fitted(labels[0], shape[:-1] if whole and shape[-1] > 1 else shape)
    truth: Array
    if math.prod(sizes) < math.prod(shape):
        truth = random.integers(shape[-1], size=sizes)
    elif len(shape) > 1 and shape[-1] > 1:
        truth = np.arange(sizes[-1]) == random.integers(sizes[-1], size=(*sizes[:-1], 1))
        truth = truth if whole else 0.75 * truth + 0.25 / sizes[-1]
    else:
        truth = random.integers(2, size=sizes) if whole else random.random(sizes)
    arrays = [spread * random.standard_normal(shape), truth]
    arrays += [np.resize([2, 0, 0.5], fitted(each, shape[:1])) for each in labels[1:]]
    return [x.astype(value.dtype) for x, value in zip(arrays, [scores, *labels], strict=True)]

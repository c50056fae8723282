"""What an optimizer's settings tell, and no few steps would."""

import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfparity.checking.findings import at_weight, show
from tfparity.checking.report import Finding
from tfparity.checking.rig import Rig
from tfparity.checking.stages.evidence import Evidence
from tfparity.ports.port import is_library_object
from tfparity.ports.tracing import Trace

# What TF1's optimizers have no argument for.
IMPLIED: dict[str, dict[str, Any]] = {
    "GradientDescent": {"momentum": 0.0},
    "Adam": {"amsgrad": False},
}


def _same(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=1e-5)


def differing_settings(evidence: Evidence) -> dict[str, tuple[Any, Any]]:
    """TF1's and the port's value of each hyper-parameter that they do not share."""
    optimizers, main = evidence.optimizers, evidence.main
    wanted = {**IMPLIED.get(main.optimizer, {}), **main.flags, **optimizers.settings}
    wanted.pop("learning_rate", None)
    given: dict[str, Any] = {name: getattr(optimizers.optimizer, name, None) for name in wanted}
    return {
        name: (value, given[name])
        for name, value in wanted.items()
        if isinstance(given[name], float | int | np.floating) and not _same(value, given[name])
    }


def settings_finding(evidence: Evidence, differing: dict[str, tuple[Any, Any]]) -> Finding:
    kind = evidence.main.optimizer
    ours = ", ".join(f"{name} {show(value)}" for name, (value, _) in differing.items())
    theirs = ", ".join(f"{name} {show(value)}" for name, (_, value) in differing.items())
    fix = ", ".join(f"{name}={show(value)}" for name, (value, _) in differing.items())
    catalogued = "epsilon" in differing and kind in ("Adam", "Adadelta")
    slug = f"{kind.lower()}-epsilon" if catalogued else None
    cause = f"TF1's {kind} uses {ours}, the port's uses {theirs}"
    return Finding("update", None, cause, f"pass `{fix}`", slug, evidence.main.write.name)


def unseen_setting(evidence: Evidence) -> Finding | None:
    """An epsilon may matter only after thousands of steps, once the slots have decayed to it."""
    differing = differing_settings(evidence)
    # In an optimizer that the user wrote, the same name may mean something else.
    if "epsilon" in differing and is_library_object(evidence.optimizers.optimizer):
        return settings_finding(evidence, differing)
    return None


def needless_averages(evidence: Evidence) -> list[Finding]:
    """No few steps show this: Keras puts its averages in the weights' place only later."""
    optimizer = evidence.optimizers.optimizer
    if optimizer.use_ema and (optimizer.ema_overwrite_frequency or not evidence.rig.old.shadows):
        cause = (
            "the port's optimizer overwrites the weights with their moving average; TF1 does not"
        )
        return [Finding("state", None, cause, "remove `use_ema`", "weight-averaging")]
    return []


def crash_on_repeats(rig: Rig, trace: Trace) -> Finding | None:
    """Some stock optimizers index past their slots when a sparse gradient repeats an id."""
    optimizer = rig.port.model.optimizer
    if not (trace.sparse_gradients and rig.old.training and is_library_object(optimizer)):
        return None
    twin, table = (
        type(optimizer).from_config(optimizer.get_config()),
        keras.Variable(np.ones((4, 2)), dtype="float32"),
    )
    try:
        twin.apply(
            [tf.IndexedSlices(tf.ones((3, 2)), tf.constant([3, 3, 3]), tf.shape(table))], [table]
        )
    except tf.errors.InvalidArgumentError:
        name = rig.old.training.main.optimizer
        cause = (
            f"TF1's {name} sums the gradients of repeated ids in LAYER; the port's fails on them"
        )
        fix = f"use `tfparity.compat.{name}`"
        return at_weight(rig, "update", trace.sparse_gradients[0], cause, fix, "repeated-ids")
    return None

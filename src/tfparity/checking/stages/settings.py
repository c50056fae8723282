"""What an optimizer does outside the steps that are compared."""

import keras
import numpy as np
import tensorflow as tf

from tfparity.checking.findings import at_weight
from tfparity.checking.report import Finding
from tfparity.checking.setup.readings import Reading
from tfparity.ports.port import is_library_object


def needless_averages(reading: Reading) -> list[Finding]:
    """No step shows this: `fit` ends by putting Keras's averages in the weights' place."""
    if any(each.use_ema for each in reading.optimizers) and not reading.rig.old.shadows:
        cause = (
            "the port's optimizer overwrites the weights with their moving average; TF1 does not"
        )
        return [Finding("state", None, cause, "remove `use_ema`", "weight-averaging")]
    return []


def crash_on_repeats(reading: Reading) -> Finding | None:
    """Some stock optimizers index past their slots when a sparse gradient repeats an id."""
    rig, links = reading.rig, reading.rig.setup.pairing.links
    trained = rig.old.training.variables if rig.old.training else {}
    for index in reading.trace.sparse_gradients:
        optimizer = reading.trace.optimizers.get(index)
        if index not in links or links[index].parts[0] not in trained:
            continue
        if is_library_object(optimizer) and _fails_on_repeats(optimizer):
            name = trained[links[index].parts[0]].optimizer
            cause = f"TF1's {name} sums the gradients of repeated ids in LAYER"
            fix = f"use `tfparity.compat.{name}`"
            cause += "; the port's fails on them"
            return at_weight(rig, "update", index, cause, fix, "repeated-ids")
    return None


def _fails_on_repeats(optimizer: keras.Optimizer) -> bool:
    twin = type(optimizer).from_config(optimizer.get_config())
    table = keras.Variable(np.ones((4, 2)), dtype="float32")
    try:
        twin.apply([tf.IndexedSlices(tf.ones((3, 2)), tf.constant([3] * 3), table.shape)], [table])
    except tf.errors.InvalidArgumentError:
        return True
    return False

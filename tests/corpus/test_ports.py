"""The corpus is sound: without the checker, its ports match TF 1.15 and its mistakes do not."""

import inspect

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.corpus.by_hand import layer_weights
from tests.corpus.cases import ARCHITECTURES, CORRECT, SAVED
from tests.corpus.mistakes import MISTAKES
from tfparity.differences import catalogue

# Float32 rounding over three steps of these small models reaches 3e-6, under Adam.
TOLERANCE = 1e-5
# The record cannot show these: it has dropout off, activations under 6, and RMSProp's mean square
# still near 1.
UNRECORDED = {
    "siamese-not-centred",
    "raw_mlp-keep-as-rate",
    "raw_mlp-no-dropout",
    "layers_cnn-rate-as-keep",
    "mobilenet-relu-for-relu6",
}


def largest_gap(case):
    """Between the port and the record: over the output, three losses and the weights after."""
    architecture = case.name.partition("-")[0]
    with np.load(SAVED / f"{architecture}.npz") as file:
        record = dict(file)

    def part(prefix):
        return {key.removeprefix(prefix): record[key] for key in record if key.startswith(prefix)}

    def inputs(step):
        columns = [tf.constant(column[step]) for column in part("input:").values()]
        return columns if len(columns) > 1 else columns[0]

    has_dropout = "drop" in inspect.signature(case.build).parameters
    model = case.build(drop=0.0) if has_dropout else case.build()
    model(inputs(0))
    layers = {layer.name: layer for layer in model._flatten_layers()}
    for name, weights in layer_weights(architecture, part("before:")).items():
        if [w.shape for w in weights] != [w.shape for w in layers[name].weights]:
            return np.inf
        layers[name].set_weights(weights)

    output = record["output"]
    if case.name.endswith("softmax-output"):
        output = keras.ops.softmax(output)
    compared = [(model(inputs(0), training=False), output)]
    if model.compiled:
        for step, loss in enumerate(record["losses"]):
            model.reset_metrics()
            logs = model.train_step((inputs(step), tf.constant(record["labels"][step])))
            compared.append((logs["loss"] / loss, 1.0))
        for name, weights in layer_weights(architecture, part("after:")).items():
            compared += zip(layers[name].get_weights(), weights, strict=True)
    return np.max([np.abs(np.asarray(ours) - theirs).max() for ours, theirs in compared])


@pytest.mark.parametrize("case", CORRECT, ids=lambda case: case.name)
def test_a_correct_port_matches_the_record(case):
    assert largest_gap(case) < TOLERANCE


@pytest.mark.slow
@pytest.mark.parametrize(
    "case", [case for case in MISTAKES if case.name not in UNRECORDED], ids=lambda case: case.name
)
def test_a_mistake_departs_from_the_record(case):
    assert largest_gap(case) > TOLERANCE


def test_the_registry_is_complete_and_consistent():
    assert {path.stem for path in SAVED.glob("*.npz")} == {*ARCHITECTURES, "training_mode"}
    assert len({case.name for case in MISTAKES}) == len(MISTAKES)
    assert {case.difference for case in MISTAKES} <= {None, *catalogue()}

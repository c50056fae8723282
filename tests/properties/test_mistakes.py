"""The suite can fail: each of these edits to a copy of `reference/` is caught by its checks."""

import importlib
import re
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import keras
import pytest

from tests.properties.bounds import Mismatch
from tests.properties.initial_weights import assert_drawn_as_described
from tests.properties.strategies import plain_layout
from tests.properties.twins import Twins
from tfparity import reference
from tfparity.pairs.catalogue import PAIRS


class Mistake(NamedTuple):
    pair: str
    right: str  # text of the pair's own file or of classifier.py
    wrong: str
    check: str  # the first to notice
    float64_only: bool = False


# fmt: off
MISTAKES = {
    "Keras's epsilon in Adam": Mistake(
        "mlp_shallow", "epsilon=1e-8", "epsilon=1e-7", "training", float64_only=True),
    "another beta in Adam": Mistake(
        "mlp_shallow", "epsilon=1e-8", "beta_2=0.99", "training"),
    "a slipped digit in the rate": Mistake(
        "mlp_deep", "rate: float = 0.001", "rate: float = 0.0001", "training"),
    "weight decay added": Mistake(
        "mlp_deep", "epsilon=1e-8", "weight_decay=0.004", "training", float64_only=True),
    "gradients clipped": Mistake(
        "mlp_deep", "epsilon=1e-8", "clipnorm=0.5", "training"),
    "Keras's default rate in SGD": Mistake(
        "softmax", "SGD(0.5)", "SGD()", "training"),
    "momentum added to SGD": Mistake(
        "softmax", "SGD(0.5)", "SGD(0.5, momentum=0.9)", "training"),
    "the loss summed, not averaged": Mistake(
        "mlp_sigmoid", "(from_logits=True)", '(from_logits=True, reduction="sum")', "values"),
    "logits taken for probabilities": Mistake(
        "mlp_sigmoid", "(from_logits=True)", "()", "values"),
    "softmax applied twice": Mistake(
        "mlp_shallow", "Dense(classes,", 'Dense(classes, "softmax",', "values"),
    "labels smoothed": Mistake(
        "softmax", "from_logits=True", "from_logits=True, label_smoothing=0.01", "values"),
    "a penalty added": Mistake(
        "mlp_shallow", '"relu",', '"relu", kernel_regularizer="l2",', "values"),
    "another activation": Mistake(
        "mlp_sigmoid", '50, "sigmoid"', '50, "hard_sigmoid"', "values"),
    "a leak in ReLU": Mistake(
        "mlp_deep", '"relu", name="hidden_2"', '"leaky_relu", name="hidden_2"', "values"),
    "a gradient stopped": Mistake(
        "mlp_deep", "self.hidden_2(x)", "self.hidden_2(tf.stop_gradient(x))", "values"),
    "a bias left out": Mistake(
        "mlp_shallow", '"relu",', '"relu", use_bias=False,', "variables"),
    "a layer frozen": Mistake(
        "mlp_deep", 'name="hidden_1"', 'name="hidden_1", trainable=False', "variables"),
    "another initializer": Mistake(
        "mlp_deep", '"relu",', '"relu", kernel_initializer="he_uniform",', "start"),
    "one stream for two layers": Mistake(
        "mlp_deep", '"relu",', '"relu", kernel_initializer=keras.initializers.GlorotUniform(1),',
        "start"),
    "random weights for zeros": Mistake(
        "softmax", 'kernel_initializer="zeros", ', "", "start"),
    "the keep probability as the rate": Mistake(
        "mlp_dropout", "Dropout(0.2", "Dropout(0.8", "values"),
    "dropout always on": Mistake(
        "mlp_dropout", "training=training", "training=True", "values"),
    "no training flag in the step": Mistake(
        "mlp_dropout", "self(inputs, training=True)", "self(inputs)", "training"),
    "same padding": Mistake(
        "cnn", "Conv2D(64, 3,", 'Conv2D(64, 3, padding="same",', "variables"),
    "average pooling": Mistake(
        "cnn", "MaxPooling2D", "AveragePooling2D", "values"),
    "channels flattened first": Mistake(
        "cnn", "self.flatten(x)", "self.flatten(tf.transpose(x, [0, 3, 1, 2]))", "values"),
    "stock batch norm": Mistake(
        "cnn_batchnorm", "compat.BatchNormalization", "layers.BatchNormalization", "training"),
    "another epsilon in batch norm": Mistake(
        "cnn_batchnorm", "epsilon=0.001", "epsilon=1e-5", "values"),
    "contrib's momentum in batch norm": Mistake(
        "cnn_batchnorm", "momentum=0.99", "momentum=0.999", "training"),
    "batch norm never in training": Mistake(
        "cnn_batchnorm", "self.norm(x, training=training)", "self.norm(x, training=False)",
        "values"),
    "the padding read by the LSTM": Mistake(
        "lstm", "mask=mask", "mask=None", "values"),
    "Keras 2's gates": Mistake(
        "lstm", 'name="rnn"', 'name="rnn", recurrent_activation="hard_sigmoid"', "values"),
    "Keras's start for the forget gate": Mistake(
        "lstm", "unit_forget_bias=False", "unit_forget_bias=True", "start"),
    "attention to the padding": Mistake(
        "attention", ", attention_mask=mask[:, None, :]", "", "values"),
    "the padding classified": Mistake(
        "attention", " * ops.cast(mask[:, :, None], x.dtype)", "", "values"),
    "Keras's epsilon in layer norm": Mistake(
        "attention", 'epsilon=1e-6, name="norm_2"', 'name="norm_2"', "values"),
    "features in the order written": Mistake(
        "titanic", "in sorted(features)", "in features", "values"),
    "features sorted without their suffix": Mistake(
        "titanic", 'f"{name}_indicator"', "name", "values"),
    "the vocabulary sorted": Mistake(
        "titanic", "vocabulary=list(", "vocabulary=sorted(", "values"),
    "the unknown value's id kept": Mistake(
        "titanic", "lookup(columns[name]) - 1", "lookup(columns[name])", "values"),
    "zero for a missing number": Mistake(
        "titanic", "is_nan(x), self.means,", "is_nan(x), 0.0,", "values"),
}
# fmt: on


@pytest.fixture
def plant(tmp_path, monkeypatch, dtype, device):
    """Makes twins whose TF2 side comes from an edited copy."""
    monkeypatch.syspath_prepend(tmp_path)
    # The copy's classes must not take the place of the real ones in `.keras` files.
    monkeypatch.setattr(keras.saving, "register_keras_serializable", lambda _: lambda it: it)

    def plant(name, right, wrong):
        copy = tmp_path / "planted"
        shutil.copytree(Path(reference.__file__).parent, copy, ignore=lambda *_: ["__pycache__"])
        files = [copy / f"{name}.py", copy / "classifier.py"]
        file = next((file for file in files if right in file.read_text()), None)
        assert file, f"reference/ no longer says {right!r}; plant this mistake another way"
        file.write_text(file.read_text().replace(right, wrong))
        importlib.invalidate_caches()
        build = importlib.import_module(f"planted.{name}").build
        return Twins(PAIRS[name], plain_layout(PAIRS[name]), build)

    yield plant
    for module in [module for module in sys.modules if re.match(r"planted\b", module)]:
        del sys.modules[module]


def first_check_to_fail(twins):
    state, batches = twins.first_decided()
    checks = {
        "variables": twins.assert_same_variables,
        "start": lambda: assert_drawn_as_described(twins.pair.name, twins.tf2.fresh),
        "values": lambda: [twins.assert_same_values(state, batches[0], t) for t in (True, False)],
        "training": lambda: twins.assert_same_training(state, batches),
    }
    for name, check in checks.items():
        try:
            check()
        except Mismatch:
            return name
    return None


@pytest.mark.filterwarnings("ignore:.*produced by a Softmax activation")
@pytest.mark.parametrize(
    ("name", "dtype"),
    [(name, "float64") for name in MISTAKES]
    + [
        pytest.param(name, "float32", marks=pytest.mark.slow)
        for name, mistake in MISTAKES.items()
        if not mistake.float64_only
    ],
    indirect=["dtype"],
)
def test_a_planted_mistake_is_caught(plant, name):
    mistake = MISTAKES[name]
    assert first_check_to_fail(plant(mistake.pair, mistake.right, mistake.wrong)) == mistake.check


@pytest.mark.parametrize(
    "dtype", ["float64", pytest.param("float32", marks=pytest.mark.slow)], indirect=True
)
def test_an_unedited_copy_passes(plant, pair):
    assert first_check_to_fail(plant(pair.name, "import", "import")) is None

"""Other people's TF1 models inspect, check and convert."""

import functools
import gzip

import keras
import numpy as np
import pytest

import tfparity
from tests.converting.resuming import assert_trains_on_as_tf1
from tests.corpus.cases import PUBLISHED

pytestmark = pytest.mark.slow

CASES = {case.name: case for case in PUBLISHED}
MAPS = {"mnist-softmax-v1": {"digits/kernel": "regression/W", "digits/bias": "regression/b"}}


@pytest.fixture(scope="module")
def convert(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("published")

    @functools.cache
    def once(name):
        case, out = CASES[name], folder / f"{name}.keras"
        model = shared / "tf1" / case.model
        return tfparity.convert(model, case.build, out, weight_map=MAPS.get(name), **case.options)

    return once


@pytest.fixture(scope="module")
def digits(shared):
    """The first 2,000 MNIST test images, and their labels."""

    def read(name, header):
        content = gzip.decompress((shared / "data" / "mnist" / name).read_bytes())
        return np.frombuffer(content, np.uint8, offset=header)

    images = read("t10k-images-idx3-ubyte.gz", 16).reshape(-1, 784)[:2000] / np.float32(255)
    return images, read("t10k-labels-idx1-ubyte.gz", 8)[:2000].astype(np.int32)


def test_every_model_has_a_port(shared):
    assert {path.name for path in (shared / "tf1").iterdir()} == CASES.keys()


@pytest.mark.parametrize("name", CASES)
def test_it_inspects_and_converts(shared, convert, name):
    summary, report = tfparity.inspect(shared / "tf1" / CASES[name].model), convert(name)
    assert report.written, str(report)
    assert report.equivalent == (name not in MAPS)
    model = keras.saving.load_model(report.written)
    assert model.count_params() == summary.parameters
    assert bool(report.carried) == bool(summary.optimizers) == (not report.not_checked)


@pytest.mark.parametrize(
    ("name", "accuracy"),
    [("mnist-cnn-layers", 0.9845), ("mnist-mlp-momentum", 0.9755), ("mnist-softmax-v1", 0.8735)],
)
def test_it_scores_as_in_tf1(convert, digits, name, accuracy):
    images, labels = digits
    scores = keras.saving.load_model(convert(name).written).predict(images, 250, verbose=0)
    assert np.mean(scores.argmax(axis=1) == labels) == accuracy


@pytest.mark.parametrize(
    ("name", "scopes", "feeds"),
    [
        ("mnist-cnn-layers", ["conv1", "conv2", "fc1", "output"], ("inputs/X:0", "inputs/y:0")),
        ("mnist-mlp-momentum", ["hidden1", "hidden2", "outputs"], ("X:0", "y:0")),
    ],
)
def test_its_next_steps_are_tf1s(shared, convert, digits, name, scopes, feeds):
    batches = list(zip(*(np.split(array[:500], 5) for array in digits), strict=True))
    variables = [f"{scope}/{role}" for scope in scopes for role in ("kernel", "bias")]
    model = keras.saving.load_model(convert(name).written)
    clips = [f"dnn/{scope}/kernel/Regularizer/max_norm" for scope in scopes if "hidden" in scope]
    prefix = shared / "tf1" / CASES[name].model
    assert_trains_on_as_tf1(model, prefix, batches, variables, feeds, after=clips)

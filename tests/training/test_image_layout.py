"""Interleaved images and cache-sized shards leave the weights as the plain loop leaves them."""

import keras
import pytest
from keras import layers

from tests.training.plain import assert_trains_like_plain_loop, compiled, images, mostly_slow, stack
from tfparity._internals import onednn
from tfparity.training import process
from tfparity.training.cpu import convolutions, lanes, shard_sizes


@pytest.fixture(autouse=True)
def _two_cores(monkeypatch):
    monkeypatch.setattr(process, "shard_limit", lambda: 2)
    monkeypatch.setattr(process, "cores", lambda: 2)


@pytest.fixture
def at_any_speed(monkeypatch):
    """Without AVX-512, oneDNN's kernels for a wide dilation are slow, but right."""
    if not onednn.has_kernel("Conv2D"):
        pytest.skip("without oneDNN, a dilated convolution has no gradient")
    monkeypatch.setattr(lanes, "wide_dilation_is_fast", lambda: True)
    monkeypatch.setattr(convolutions, "has_usual_layout", lambda _: True)


def lane_counts(program):
    ops = program.race.best.form.step.ops
    return {op.get_attr("dilations")[2] for op in ops if op.type.endswith("Conv2D")}


def branches():
    inputs = keras.Input((12, 9, 2))
    features = layers.Conv2D(16, (3, 2), activation="relu")(inputs)
    again = layers.Conv2D(16, 2)(features * features)
    ends = [layers.Flatten()(end) for end in (layers.MaxPooling2D(2)(features), again)]
    model = keras.Model(inputs, layers.Dense(3)(layers.Concatenate()(ends)))
    return compiled(model, keras.optimizers.SGD(0.01))


INTERLEAVED = {
    "pooling that drops borders, pads and overlaps": lambda: stack(
        layers.Conv2D(16, (2, 3), activation="relu", bias_initializer="random_normal"),
        layers.MaxPooling2D(2),
        layers.Conv2D(16, (1, 2)),
        layers.MaxPooling2D(3, strides=2, padding="same"),
        shape=(12, 9, 2),
    ),
    "batch norm, with and without pooling": lambda: stack(
        layers.Conv2D(16, 3),
        layers.BatchNormalization(momentum=0.5, gamma_initializer="random_normal"),
        layers.ReLU(),
        layers.MaxPooling2D((3, 2)),
        layers.Conv2D(16, 2, activation="relu"),
        layers.BatchNormalization(momentum=0.5),
        shape=(12, 9, 2),
    ),
    "maps that other layers read": branches,
}


@pytest.mark.usefixtures("at_any_speed")
@pytest.mark.parametrize("name", mostly_slow(INTERLEAVED, "maps that other layers read"))
def test_interleaved_images(name):
    x, y = images()
    program = assert_trains_like_plain_loop(INTERLEAVED[name], x[:, :, :9], y, form="towers")
    assert lane_counts(program) == {8}


@pytest.mark.usefixtures("at_any_speed")
@pytest.mark.parametrize("unsuited", [{"strides": (1, 2)}, {"padding": "same"}])
@pytest.mark.slow
def test_one_unsuited_convolution_keeps_the_usual_layout(unsuited):
    def build():
        return stack(layers.Conv2D(16, 2), layers.Conv2D(16, 2, **unsuited))

    assert lane_counts(assert_trains_like_plain_loop(build, *images(), form="towers")) == {1}


@pytest.mark.parametrize(
    ("map_shape", "filters", "expected"),
    [
        ((15, 26, 26, 32), 1, [15]),
        ((33, 26, 26, 32), 1, [16, 17]),
        ((128, 26, 26, 32), 1, [32] * 4),
        ((128, 26, 26, 32), 2**18, [64] * 2),
        ((32, 224, 224, 64), 1, [8] * 4),
        ((4096, 26, 26, 32), 1, [256] * 16),
    ],
)
def test_shard_sizes(map_shape, filters, expected):
    assert shard_sizes.shard_sizes(map_shape, filters, 2) == expected


@pytest.mark.slow
def test_many_uneven_shards(monkeypatch):
    for name, value in {"FEWEST_ROWS": 1, "CACHED_VALUES": 1, "VALUES_PER_WEIGHT": 0}.items():
        monkeypatch.setattr(shard_sizes, name, value)
    monkeypatch.setattr(shard_sizes, "MOST_SHARDS", 6)
    monkeypatch.setattr(process, "shard_limit", lambda: 3)

    def build():
        return stack(layers.Conv2D(4, 3), layers.BatchNormalization(), layers.MaxPooling2D(2))

    ops = assert_trains_like_plain_loop(build, *images(), form="towers").race.best.form.step.ops
    assert [op.inputs[0].shape[0] for op in ops if op.type.endswith("Conv2D")] == [2, 2, 3, 3, 3, 3]

"""`Trainer.predict` gives the results of `model.predict`."""

from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from keras import layers

from tests.training.random_jobs import Batches
from tfparity import Trainer
from tfparity.training import predicting

RANDOM = np.random.default_rng(0)


def assert_same(found, expected):
    keras.tree.assert_same_structure(found, expected)
    for ours, theirs in zip(*map(keras.tree.flatten, (found, expected)), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6, strict=True)


def forms(trainer):
    return [route.race.name for route in trainer._predictor.routes.values()]


@pytest.fixture
def reader(monkeypatch):
    monkeypatch.setattr(predicting, "FEWEST_CALLS_WITHOUT_CLOCK", 2)
    front = [keras.Input((None,), dtype="int32"), layers.Embedding(9, 4, mask_zero=True)]
    return keras.Sequential([*front, layers.GRU(3), layers.Dense(2)])


def test_every_form_of_data(device):
    a, b = keras.Input((3,), name="a"), keras.Input((1,), name="b")
    outputs = {"sum": layers.Dense(2)(a) + b, "list": keras.ops.argmax(a, axis=1)}
    model = keras.Model({"a": a, "b": b}, outputs)
    x = {"a": RANDOM.normal(size=(7, 3)), "b": RANDOM.integers(0, 9, (7, 1))}
    trainer, expected = Trainer(model), model.predict(x, verbose=0)
    dataset = tf.data.Dataset.from_tensor_slices(x).batch(3)
    frames = {name: pd.DataFrame(values) for name, values in x.items()}
    for data in (x, frames, dataset, Batches([(batch,) for batch in dataset])):
        assert_same(trainer.predict(data), expected)
    assert_same(trainer.predict(x, batch_size=2), expected)
    assert len(trainer.predict(x, batch_size=2, steps=2)["sum"]) == 4


def test_a_row_that_comes_again_is_compiled_and_sees_new_weights(reader):
    trainer, row = Trainer(reader, repeatable=True), np.array([[3, 1, 4, 0]])
    for _ in range(3):
        assert_same(trainer.predict(row), reader(row).numpy())
        reader.set_weights([weight + 0.1 for weight in reader.get_weights()])
    assert forms(trainer) == ["compiled"]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"is not in \[0, 9\)"):
        trainer.predict(np.array([[3, 9, 4, 0]]))


def test_new_lengths_share_one_trace(reader):
    trainer = Trainer(reader, repeatable=True)
    for length in [*range(1, 9)] * 3:
        row = RANDOM.integers(1, 9, (1, length))
        assert_same(trainer.predict(row), reader(row).numpy())
    assert len(trainer._predictor._traces) == 2
    assert forms(trainer).count("plain") == 7


def test_a_server_may_call_from_several_threads(reader):
    trainer, rows = Trainer(reader, repeatable=True), RANDOM.integers(1, 9, (12, 1, 3))
    with ThreadPoolExecutor(4) as pool:
        found = np.concatenate(list(pool.map(trainer.predict, rows)))
    assert_same(found, reader(rows[:, 0]).numpy())


def test_a_stateful_layer_takes_one_step_for_each_call():
    def build():
        keras.utils.set_random_seed(0)
        return keras.Sequential([keras.Input((2, 1), 1), layers.SimpleRNN(2, stateful=True)])

    plain, trainer, x = build(), Trainer(build(), repeatable=True), np.ones((20, 2, 1))
    assert_same(trainer.predict(x, batch_size=1), plain.predict(x, batch_size=1, verbose=0))


@pytest.mark.parametrize("nest", [list, tuple])
@pytest.mark.parametrize("rows", [1, 5, 40])
def test_several_inputs_and_outputs_in_one_batch_or_more(nest, rows):
    a, b = keras.Input((3,)), keras.Input((1,), dtype="int32")
    model = keras.Model([a, b], nest([layers.Dense(2)(a), layers.Identity()(b)]))
    x = nest([RANDOM.normal(size=(rows, 3)), RANDOM.integers(0, 9, (rows, 1), "int32")])
    expected, found = model.predict(x, verbose=0), Trainer(model).predict(x)
    x[1][:] = -1  # a server fills its arrays again
    assert_same(found, expected)

from functools import partial

import keras
import pytest
import tensorflow as tf
from keras import layers

from tests.training.plain import BATCH, assert_same_weights, compiled, images, seeded
from tfparity import InputError, Trainer, tune_process
from tfparity.training import feed, process, program
from tfparity.training.order import epoch_order


def small():
    return compiled(keras.Sequential([layers.Flatten(), layers.Dense(4), layers.Dense(3)]))


def test_fit_builds_the_model_learns_and_does_not_retrace():
    calls = []
    model = seeded(small)
    train_step = model.train_step
    model.train_step = lambda batch: calls.append(batch[1].shape[0]) or train_step(batch)
    x, y = images()
    history = Trainer(model).fit(
        x.astype("float64"), y, batch_size=BATCH, epochs=4, validation_data=(x, y)
    )
    assert sorted(history) == ["accuracy", "loss", "val_accuracy", "val_loss"]
    assert history["loss"][-1] < history["loss"][0] / 2
    assert history["val_loss"][-1] == pytest.approx(model.evaluate(x, y, verbose=0)[0], rel=1e-5)
    # TensorFlow traces a second time when the first trace has created variables.
    assert calls == [None, None]


def test_streaming_and_short_calls_change_nothing(monkeypatch):
    x, y = images(rows=100)
    resident, streamed = seeded(small), seeded(small)
    Trainer(resident).fit(x, y, batch_size=8, seed=5)
    monkeypatch.setattr(feed, "MOST_RESIDENT_BYTES", 0)
    monkeypatch.setattr(program, "ROWS_PER_CALL", 5)
    Trainer(streamed, repeatable=True).train((x, y), epoch_order(100, 5, 0), 8)
    assert_same_weights(streamed, resident)


def test_a_layer_frozen_between_calls_stays_put():
    model, (x, y) = small(), images(rows=BATCH)
    trainer = Trainer(model)
    trainer.fit(x, y)
    model.layers[1].trainable = False
    before = model.get_weights()
    trainer.fit(x, y)
    moved = [(a != b).any() for a, b in zip(before, model.get_weights(), strict=True)]
    assert moved == [False, False, True, True]


def test_compiling_again_with_the_same_optimizer_takes_the_new_loss():
    model, (x, y) = small(), images(rows=BATCH)
    trainer = Trainer(model)
    trainer.fit(x, y)
    model.compile(model.optimizer, lambda _, logits: 7 + 0 * logits[:, 0])
    assert trainer.fit(x, y)["loss"] == [7]


@pytest.mark.parametrize(("convolutional", "cores"), [(False, 2), (True, 2), (True, 8)])
def test_tune_process_keeps_what_the_user_has_set(convolutional, cores, monkeypatch):
    environment, threads = {"XLA_FLAGS": "mine"}, {}
    monkeypatch.setattr(process.os, "environ", environment)
    monkeypatch.setattr(process, "cores", lambda: cores)
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda _: [])
    for kind in ("intra", "inter"):
        setter = f"set_{kind}_op_parallelism_threads"
        monkeypatch.setattr(tf.config.threading, setter, partial(threads.__setitem__, kind))
    tune_process(convolutional=convolutional)
    assert environment == {"XLA_FLAGS": "mine", "TF_MKL_OPTIMIZE_PRIMITIVE_MEMUSE": "false"}
    assert threads == ({"intra": 1, "inter": 2} if (convolutional, cores) == (True, 2) else {})


def test_order_is_a_fixed_function_of_seed_and_epoch():
    assert epoch_order(6, 0, 0).tolist() == [3, 5, 4, 0, 2, 1]
    assert epoch_order(6, 0, 1).tolist() != epoch_order(6, 1, 0).tolist()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, y: (x, y[1:]), "differ in their row counts"),
        (lambda x, y: (x[:0], y[:0]), "no rows"),
        (lambda x, y: (tf.data.Dataset.range(3), y), "`y`"),
        (lambda x, y: (x, y + 1), "labels run from [12] to 3"),
    ],
)
def test_unusable_data_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        Trainer(small()).fit(*change(*images()))


def test_what_cannot_be_honoured_is_refused_by_name():
    class Peeks(keras.Sequential):
        def train_step(self, data):
            return {"loss": data[1].numpy().mean()}

    with pytest.raises(InputError, match=r"Peeks\.train_step cannot be traced"):
        Trainer(compiled(Peeks([layers.Dense(3)]))).fit(*images())
    with pytest.raises(InputError, match="compile Sequential"):
        Trainer(keras.Sequential()).fit(*images())

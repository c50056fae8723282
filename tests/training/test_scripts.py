"""What a training script gives to `fit` means the same to the trainer."""

import gc
import threading
import weakref

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from keras import callbacks, layers

from tests.training.plain import assert_same_weights, seeded
from tests.training.random_jobs import Squared
from tfparity import InputError, Trainer

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(40, 4)).astype("float32"), RANDOM.integers(0, 3, 40)
SPARSE = keras.losses.SparseCategoricalCrossentropy(from_logits=True)


def small(loss=SPARSE, outputs=3, **options):
    model = keras.Sequential([keras.Input((4,)), layers.Dense(outputs)])
    model.compile(keras.optimizers.SGD(0.1, **options), loss)
    return model


def both(build, *data, make_callbacks=lambda _: [], **arguments):
    """Trains with `fit` and with the trainer, to the same end. Returns the trainer's history."""
    theirs, ours = seeded(build), seeded(build)
    arguments |= {"shuffle": False, "verbose": 0}
    expected = theirs.fit(*data, callbacks=make_callbacks("fit"), **arguments)
    history = Trainer(ours).fit(*data, callbacks=make_callbacks("trainer"), **arguments)
    assert_same_weights(ours, theirs)
    assert history.history == {name: pytest.approx(v, 1e-5) for name, v in expected.history.items()}
    return history


def test_a_series_is_a_column_and_the_averages_are_applied():
    both(lambda: small(Squared(), 1, use_ema=True), pd.DataFrame(X), pd.Series(Y / 2), epochs=2)


def test_a_list_without_labels_is_all_inputs_and_a_layer_may_serve_only_in_training():
    class Pair(keras.Model):
        def __init__(self):
            super().__init__()
            self.both, self.extra = layers.Dense(2), layers.Dense(1)

        def call(self, x, training=False):
            gap = self.both(x[0]) - self.both(x[1])
            self.add_loss(tf.reduce_mean((self.extra(gap) if training else gap) ** 2))
            return gap

    def build():
        (model := Pair()).compile("sgd")
        model([X, X], training=True)
        return model

    both(build, [X, X[::-1]])


@pytest.mark.parametrize("repeatable", [False, True])
def test_a_bad_label_in_a_dict_is_refused_before_it_does_harm(repeatable, device):
    inputs = keras.Input((4,))
    model = keras.Model(inputs, {name: layers.Dense(3)(inputs) for name in "ab"})
    model.compile("sgd", {"a": SPARSE, "b": lambda y, logits: SPARSE(y - 1, logits)})
    labels = {"a": Y, "b": np.where(np.arange(40) == 20, 0, Y + 1)}
    with pytest.raises(InputError, match="labels run from -1 to 2"):
        Trainer(model, repeatable=repeatable).train((X, labels), np.arange(40), 8)
    assert int(model.optimizer.iterations) == 2
    assert all(np.isfinite(weight).all() for weight in model.get_weights())


def test_the_stock_callbacks(tmp_path):
    def make_callbacks(side):
        return [
            callbacks.ReduceLROnPlateau(patience=1, min_delta=1),
            callbacks.EarlyStopping(patience=3, min_delta=1, restore_best_weights=True),
            callbacks.ModelCheckpoint(tmp_path / f"{side}.keras", save_best_only=True),
            callbacks.TensorBoard(tmp_path / side, update_freq=2, write_graph=False),
        ]

    history = both(small, X, Y, make_callbacks=make_callbacks, epochs=9, validation_split=0.2)
    assert history.epoch == [0, 1, 2, 3]
    assert history["learning_rate"][-1] < 0.01
    assert_same_weights(
        *(keras.saving.load_model(tmp_path / f"{s}.keras") for s in ("fit", "trainer"))
    )

    def tags(side):
        files = sorted(map(str, (tmp_path / side).glob("*/events*")))
        events = [e for file in files for e in tf.compat.v1.train.summary_iterator(file)]
        return sorted((value.tag, event.step) for event in events for value in event.summary.value)

    assert tags("trainer") == tags("fit") != []


def test_a_job_that_is_restored_from_its_backup_ends_as_the_whole_one(tmp_path):
    def stop(epoch, _):
        if epoch == 2:
            raise KeyboardInterrupt

    whole, stopped, resumed = (seeded(small) for _ in range(3))
    Trainer(whole).fit(X, Y, 8, epochs=4)
    crash = callbacks.LambdaCallback(on_epoch_begin=stop)
    with pytest.raises(KeyboardInterrupt):
        Trainer(stopped).fit(X, Y, 8, 4, callbacks=[callbacks.BackupAndRestore(tmp_path), crash])
    history = Trainer(resumed).fit(X, Y, 8, 4, callbacks=[callbacks.BackupAndRestore(tmp_path)])
    assert history.epoch == [2, 3]
    assert_same_weights(resumed, whole)


def test_a_callback_gets_every_batch_and_may_change_the_rate_or_stop():
    seen = {"fit": [], "trainer": []}

    class Meddles(callbacks.Callback):
        def __init__(self, side):
            super().__init__()
            self.seen = seen[side]

        def on_train_batch_end(self, batch, logs):
            self.seen.append((batch, pytest.approx(logs["loss"], 1e-5)))
            self.model.optimizer.learning_rate *= 0.5
            self.model.stop_training = len(self.seen) == 7

    both(small, X, Y, make_callbacks=lambda side: [Meddles(side)], batch_size=8, epochs=3)
    assert [(batch, loss.expected) for batch, loss in seen["trainer"]] == seen["fit"]
    assert len(seen["trainer"]) == 7


def test_it_is_silent_unless_asked_for_a_progress_bar(capsys):
    trainer = Trainer(small())
    trainer.fit(X, Y)
    assert capsys.readouterr().out == ""
    trainer.fit(X, Y, batch_size=8, verbose=1)
    assert "5/5" in capsys.readouterr().out


def test_a_call_for_each_epoch_goes_on_to_new_shuffles():
    at_once, by_epoch = seeded(small), seeded(small)
    Trainer(at_once).fit(X, Y, 8, epochs=3)
    for _ in range(3):
        Trainer(by_epoch).fit(X, Y, 8)
    assert_same_weights(by_epoch, at_once)
    unshuffled = seeded(small)
    Trainer(unshuffled).fit(X, Y, 8, epochs=3, shuffle=False)
    assert not np.allclose(unshuffled.get_weights()[0], at_once.get_weights()[0], atol=1e-4)


def test_an_eager_model_and_one_that_needs_its_batch_size():
    def eager():
        (model := small()).run_eagerly = True
        return model

    both(eager, X, Y, batch_size=16)
    sized = keras.Sequential([layers.Lambda(lambda x: x / x.shape[0], (4,)), layers.Dense(3)])
    sized.build((None, 4))
    sized.compile("sgd", SPARSE)
    Trainer(sized).fit(X, Y, batch_size=16)
    assert int(sized.optimizer.iterations) == 3


def test_threads_patch_nothing_and_a_trained_model_is_freed():
    stock, models = tf.GradientTape.gradient, [small(), small()]
    threads = [
        threading.Thread(target=Trainer(model, repeatable=True).train, args=((X, Y), range(40), 8))
        for model in models
    ]
    for action in ("start", "join"):
        for thread in threads:
            getattr(thread, action)()
    assert tf.GradientTape.gradient is stock
    assert [int(model.optimizer.iterations) for model in models] == [5, 5]
    handle = weakref.ref(models[0].weights[0].value.handle)
    del models, threads, thread
    for _ in range(3):
        gc.collect()
    assert handle() is None

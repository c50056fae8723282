import tempfile
from pathlib import Path
from unittest import mock

import keras
import numpy as np
import tensorflow as tf
from keras import layers, metrics
from tensorflow.python.eager import context

from tests.guide.experiments.losses import multiplier
from tests.guide.experiments.registry import should_give


@should_give(80)
def shuffle_before_the_split(fix):
    rows = tf.data.Dataset.range(100)
    training = rows.skip(20).shuffle(80) if fix else rows.shuffle(100, seed=0).skip(20)
    return len({row for _ in range(10) for row in training.as_numpy_iterator()})


@should_give(0)
def top_5_accuracy(fix):
    metric = metrics.SparseCategoricalAccuracy if fix else metrics.SparseTopKCategoricalAccuracy
    return metric()(np.array([8]), tf.range(10.0)[None])


@should_give(1)
def metrics_never_reset(fix):
    accuracy = metrics.Accuracy()
    for prediction in (0, 1):
        if fix:
            accuracy.reset_state()
        accuracy.update_state([1], [prediction])
    return accuracy.result()


@should_give(0.5)
def training_flag_not_passed(fix):
    model, x = keras.Sequential([layers.Dropout(0.5)]), tf.ones([1, 10**6])
    with tf.GradientTape():
        outputs = model(x, training=True) if fix else model(x)
    return round(np.mean(outputs == 0), 2)


@should_give(4)
def vocabulary_typed_by_hand(fix):
    ports = ["Southampton"] * 3 + ["Cherbourg"]
    lookup = layers.StringLookup(vocabulary=None if fix else ["Cherbourg", "Southhampton"])
    if fix:
        lookup.adapt(ports)
    return np.count_nonzero(lookup(ports))


@should_give(4)
def rows_dropped_silently(fix):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "ages.csv")
        path.write_text("age\n22\n?\n35\n54\n")
        options = {"na_value": "?"} if fix else {"ignore_errors": True}
        rows = tf.data.experimental.make_csv_dataset(
            str(path), 1, column_defaults=[0.0], num_epochs=1, **options
        )
        return len(list(rows))


@should_give(2)
def batch_size_ignored(fix):
    model, x = multiplier(1.0), np.ones([128, 1])
    data = tf.data.Dataset.from_tensor_slices((x, x)).batch(64 if fix else 32)
    model.fit(data, batch_size=64, shuffle=False, verbose=0)
    return model.optimizer.iterations


@should_give(3)
def data_never_shuffled(fix):
    rows = tf.data.Dataset.range(100)
    batches = (rows.shuffle(100) if fix else rows).batch(100)
    return len({tuple(next(batches.as_numpy_iterator())) for _ in range(3)})


@should_give(0.5)
def test_set_as_validation(fix):
    validation, test = np.random.default_rng(0).binomial(100, 0.5, [2, 100_000, 20]) / 100
    best = (validation if fix else test).argmax(1, keepdims=True)
    return round(np.take_along_axis(test, best, 1).mean(), 2)


@should_give(2)
def only_the_last_device_visible(fix):
    # TensorFlow's own bookkeeping, in a context that has not started and is told of two GPUs.
    gpus = [tf.config.PhysicalDevice(f"/physical_device:GPU:{i}", "GPU") for i in range(2)]
    unstarted = context.Context()
    unstarted._physical_devices, unstarted._visible_device_list = gpus, gpus
    with mock.patch.object(context, "context", return_value=unstarted):
        for chosen in [gpus] if fix else gpus:
            tf.config.set_visible_devices(chosen, "GPU")
        return len(tf.config.get_visible_devices("GPU"))


@should_give(2)
def curves_after_an_early_stop(fix):
    x, stop = np.ones([1, 1]), keras.callbacks.EarlyStopping("loss", mode="min")
    history = multiplier(2.0).fit(x, x, epochs=10, verbose=0, callbacks=[stop])
    assert len(history.history["loss"]) == 2
    return len(history.epoch if fix else range(10))

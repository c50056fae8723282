"""What spares a large model time and memory changes no verdict. Small models stand in for one."""

import tempfile
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from tests.checking.graphs import (
    checked,
    compiled,
    data,
    dense,
    descend,
    entropy,
    first_finding,
    network,
)
from tests.checking.graphs import logits as dense_logits
from tfparity import compat, measure, memory
from tfparity.checking import rig
from tfparity.graph import storage
from tfparity.ports import snapshots
from tfparity.sources import checkpoints


@pytest.fixture(autouse=True)
def everything_is_large(monkeypatch):
    monkeypatch.setattr(rig, "LARGE", 0)
    monkeypatch.setattr(storage, "NUMBERS_IN_A_PART", 20)
    monkeypatch.setattr(snapshots, "FEW", 4)
    monkeypatch.setattr(measure, "PIECE", 7)


def words():
    table = tf.get_variable("table", [9, 4])
    x = tf.reduce_sum(tf.gather(table, data(6, dtype=tf.int32)), 1)
    tf.train.AdamOptimizer(0.01).minimize(entropy(dense(x, 3)))


def port_of_words(optimizer):
    ids = keras.Input([6], dtype="int32")
    x = keras.ops.sum(keras.layers.Embedding(9, 4)(ids), 1)
    return compiled(keras.Model(ids, keras.layers.Dense(3)(x)), optimizer)


def test_a_right_port_is_equivalent_and_left_as_it_was():
    model = port_of_words(compat.Adam(0.01))
    before = model.get_weights()
    report = checked(words, model)
    assert (report.equivalent, report.not_checked) == (True, {}), report
    np.testing.assert_equal(model.get_weights(), before)
    assert not any(slot.numpy().any() for slot in model.optimizer.variables if slot.ndim)


@pytest.mark.parametrize(
    "optimizer",
    [lambda: compat.Adam(0.01, beta_2=0.99), lambda: keras.optimizers.Adam(0.01, epsilon=1e-8)],
    ids=["slots that decay otherwise", "repeated ids"],
)
def test_a_fault_in_the_slots_is_found(optimizer):
    assert first_finding(checked(words, port_of_words(optimizer()))).stage == "update"


def test_a_write_after_the_update_is_not_skipped_when_a_step_is_taken_again():
    class Drifting(keras.Sequential):
        def train_step(self, batch):
            logs = super().train_step(batch)
            hidden, head = self.layers
            hidden.bias.assign_add(0.01 * head.kernel[:, 0])
            return logs

    def graph():
        loss = entropy(dense_logits())
        tf.train.GradientDescentOptimizer(0.1).minimize(loss, var_list=tf.global_variables()[2:])

    layers = network(trainable=False).layers
    report = checked(graph, compiled(Drifting([keras.Input([4]), *layers])))
    assert first_finding(report).stage == "state"


def test_a_measure_in_pieces_is_that_of_the_whole():
    a, b = np.random.default_rng(0).normal(size=(2, 5, 9)).astype("float32")
    assert measure.distances(a, b) == pytest.approx((np.linalg.norm(a - b), abs(a - b).max()))
    b[-1, -1] = np.nan
    assert np.isnan(measure.distances(a, b)).all()


def test_noise_that_the_count_of_steps_seeds_is_seen_to_change():
    class Counted(keras.Sequential):
        def call(self, x, training=False):
            if training:
                seed = tf.stack([tf.convert_to_tensor(self.optimizer.iterations), 0])
                x = x + tf.random.stateless_normal(tf.shape(x), seed)
            return self.layers[1](self.layers[0](x))

    def graph():
        x, training = data(4), tf.placeholder_with_default(False, [], "training")
        x = tf.cond(training, lambda: x + tf.random_normal(tf.shape(x)), lambda: x)
        descend(entropy(dense(tf.tanh(dense(x, 6)), 3)))

    report = checked(graph, compiled(Counted([keras.Input([4]), *network().layers])))
    assert report.equivalent, report


def test_a_paged_checkpoint_has_the_same_arrays(monkeypatch):
    prefix = str(Path(__file__).parents[2] / "examples" / "checkpoint" / "pump.ckpt")
    held = checkpoints.read_checkpoint(prefix)
    monkeypatch.setattr(checkpoints, "MOST_HELD_BYTES", 0)
    monkeypatch.setattr(memory.mmap, "PAGESIZE", 64)
    paged = checkpoints.read_checkpoint(prefix)
    memory.page_out()
    np.testing.assert_equal(paged, held)
    assert any(not array.flags.writeable for array in paged.values()) == memory.HAS_GLIBC
    monkeypatch.setattr(tempfile, "tempdir", "/no/such/folder")
    np.testing.assert_equal(checkpoints.read_checkpoint(prefix), held)

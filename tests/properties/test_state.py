"""Stopping, carrying the state over and going on equals never having stopped."""

import keras
import pytest
from tfparity.compat_v1 import loop

from tests.properties.bounds import EXACT, UPDATES, assert_close
from tests.properties.strategies import plain_layout
from tests.properties.twins import KerasProbe, twins_for
from tfparity.pairs.session_side import SessionSide


@pytest.fixture
def run(pair, dtype, device):
    """The twins, both at the start of four batches, and where TF1 ends if it never stops."""
    twins = twins_for(pair, plain_layout(pair), device)
    start, batches = twins.first_decided(rows=(2, 1, 3, 2))
    twins.tf1.restore(start)
    twins.tf1.train(batches)
    unbroken = twins.tf1.state()
    twins.tf1.restore(start)
    twins.tf2.restore(start)
    return twins, batches, unbroken


def test_from_a_tf1_checkpoint_to_tf2(run, tmp_path):
    twins, batches, unbroken = run
    twins.tf1.train(batches[:2])
    twins.tf1.save(tmp_path / "model.ckpt")

    twins.tf2.load(tmp_path / "model.ckpt")
    twins.tf2.train(batches[2:])
    assert_close(twins.tf2.state(), unbroken, UPDATES)


@pytest.mark.parametrize("dtype", ["float64"], indirect=True)
def test_from_tf2_back_to_tf1(run):
    twins, batches, unbroken = run
    twins.tf2.train(batches[:3])

    side = SessionSide(twins.tf1.model)
    side.restore(twins.tf2.state())
    loop.run_epoch(side.session, side.classifier, batches[3:], training=True)
    assert_close({name: side.state()[name] for name in unbroken}, unbroken, UPDATES)


@pytest.mark.parametrize("dtype", ["float32"], indirect=True)
def test_through_a_keras_file(run, tmp_path):
    twins, batches, unbroken = run
    twins.tf2.train(batches[:2])
    twins.tf2.model.save(tmp_path / "model.keras")

    loaded = KerasProbe(keras.models.load_model(tmp_path / "model.keras"))
    assert_close(loaded.state(), twins.tf2.state(), EXACT)
    loaded.train(batches[2:])
    assert_close(loaded.state(), unbroken, UPDATES)

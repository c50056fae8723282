"""`compat_v1/` by itself, from the checkout, in any TensorFlow from 1.15 on."""

import functools

import numpy as np
import pytest

from compat_v1 import loop
from tests.golden import recordings
from tests.properties import draws
from tests.properties.bounds import EXACT, VALUES, assert_close
from tests.tf1_only.probe import NAMES, build_probe, plain_layout

pytestmark = pytest.mark.parametrize("name", NAMES)

probe_for = functools.lru_cache(maxsize=None)(build_probe)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_it_repeats_the_run_of_tensorflow_1_15(name, dtype):
    recordings.assert_repeats_the_run(name, probe_for(name, dtype), dtype)


def test_it_goes_on_from_the_checkpoint_of_tensorflow_1_15(name):
    probe = probe_for(name, "float32")
    probe.restore(probe.fresh)
    probe.load(recordings.FILES / name)
    recordings.assert_finishes_the_run(name, probe)


def test_it_learns(name):
    probe = probe_for(name, "float32")
    probe.restore(probe.fresh)
    batch = draws.batch(np.random.RandomState(0), plain_layout(name), 6, "float32")
    first = probe.train([batch])
    probe.train([batch] * 60)
    assert probe.train([batch])["loss"] < 0.9 * first["loss"]


def test_scoring_changes_nothing_and_weighs_a_short_batch_by_its_rows(name):
    probe = probe_for(name, "float32")
    start, batches = recordings.start_and_batches(name, probe, "float32")
    probe.restore(start)
    scores = loop.run_epoch(probe.session, probe.model, batches, training=False)
    assert_close(probe.state(), start, EXACT)

    probabilities = np.vstack([loop.predict(probe.session, probe.model, x) for x, _ in batches])
    labels = np.concatenate([labels for _, labels in batches])
    expected = {
        "loss": -np.log(probabilities[np.arange(len(labels)), labels]).mean(),
        "accuracy": np.float32(np.mean(probabilities.argmax(1) == labels)),
    }
    assert_close({key: np.float32(score) for key, score in scores.items()}, expected, VALUES)

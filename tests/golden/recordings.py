"""The run that TensorFlow 1.15 recorded for each pair, and how to repeat it. Runs on Python 3.7.

A recording maps the name of a group to arrays by name. A probe is either side of a pair.
"""

from pathlib import Path

import numpy as np

from tests.properties import draws
from tests.properties.bounds import UPDATES, VALUES, assert_close
from tests.tf1_only.probe import is_sequential, plain_layout

FILES = Path(__file__).parent / "files"
# Of each batch. One row leaves the last batch norm two values per channel, whose near-zero variance
# magnifies rounding, so only float64 is given one.
ROWS = {"float64": (3, 1, 2, 2, 1, 2), "float32": (4, 3, 4, 3, 4, 3)}
CHECKPOINT_STEP = 3
KEPT = 48  # elements of each gradient, weight and slot; the checkpoints hold all of them
DATA_SEED = 0  # one for which rounding decides no ReLU and no pooling


def save(name, recording):
    flat = {f"{group}:{key}": v for group, arrays in recording.items() for key, v in arrays.items()}
    np.savez_compressed(FILES / f"{name}.npz", **flat)


def load(name):
    recording = {}
    with np.load(FILES / f"{name}.npz") as flat:
        for path in flat:
            group, key = path.split(":")
            recording.setdefault(group, {})[key] = flat[path]
    return recording


def start_and_batches(name, probe, dtype):
    random = np.random.RandomState(DATA_SEED)
    start = draws.state(random, probe.fresh, warm=dtype == "float32")
    layout, padded = plain_layout(name), is_sequential(name)
    return start, [draws.batch(random, layout, rows, dtype, padded=padded) for rows in ROWS[dtype]]


def record_run(name, probe, dtype):
    start, batches = start_and_batches(name, probe, dtype)
    probe.restore(start)
    recording = {}
    for mode in ("training", "inference"):
        outputs, gradients = probe.observe(batches[0], training=mode == "training")
        recording[f"{mode} outputs"], recording[f"{mode} gradients"] = outputs, _thinned(gradients)
    losses = [probe.train([batch])["loss"] for batch in batches]
    recording["trained losses"] = {"losses": np.array(losses, dtype)}
    recording["trained state"] = _thinned(probe.state())
    return recording


def assert_repeats_the_run(name, probe, dtype):
    golden, recording = load(f"{name}_{dtype}"), record_run(name, probe, dtype)
    assert recording.keys() == golden.keys()
    for group in golden:
        assert_close(recording[group], golden[group], UPDATES if "trained" in group else VALUES)


def assert_finishes_the_run(name, probe):
    """For a float32 probe that holds the golden checkpoint."""
    _, batches = start_and_batches(name, probe, "float32")
    probe.train(batches[CHECKPOINT_STEP:])
    assert_close(_thinned(probe.state()), load(f"{name}_float32")["trained state"], UPDATES)


def _thinned(arrays):
    def some(flat):
        return flat[np.random.RandomState(0).permutation(flat.size)[:KEPT]]

    return {name: some(np.ravel(array)) for name, array in arrays.items()}

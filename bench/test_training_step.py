"""The time of one training step. Run by `pytest --benchmark-only`."""

import pytest

from bench.entries import ENTRIES
from bench.jobs import make_job
from bench.rounds import StepClock, measure
from bench.worker import is_installed
from tfparity.pairs.catalogue import PAIRS

LARGE_BATCH = 1024


def is_extra(pair, batch_size, key):
    """These run with `-m ""`. JAX's `scan` slows convolutions, and beats `jit` on dense layers."""
    slower_jax = "jax_scan" if pair.convolutional else None if pair.sequential else "jax_jit"
    return key in ("eager", "function", "xla", slower_jax) or batch_size == LARGE_BATCH


CASES = [
    pytest.param(pair.name, size, key, marks=[pytest.mark.slow] * is_extra(pair, size, key))
    for pair in PAIRS.values()
    for size in (pair.batch_size, LARGE_BATCH)
    for key in ENTRIES
]


@pytest.mark.benchmark(timer=StepClock.read)
@pytest.mark.parametrize(("name", "batch_size", "key"), CASES)
def test_training_step(benchmark, yardstick, name, batch_size, key, device):
    entry = ENTRIES[key]
    if entry.gpu_only and "GPU" not in device:
        pytest.skip("mixed precision is timed on a GPU only")
    if not is_installed(entry):
        pytest.skip(f"{entry.needs} is missing: install the `peers` extra")
    if key == "trainer_tuned" and "GPU" in device:
        pytest.skip("tune_process does nothing where there is a GPU")
    if key == "xla" and name == "lstm" and "GPU" in device:
        pytest.skip("XLA cannot compile cuDNN's LSTM")
    if key == "xla" and PAIRS[name].table:
        pytest.skip("XLA cannot compile string lookups")
    job, start_loss = make_job(name, batch_size, device)
    ours = yardstick.trial(ENTRIES["trainer"], job, start_loss)
    with measure(benchmark, entry, job, ours) as best:
        assert best.has_trained(), "the timed step did not train"

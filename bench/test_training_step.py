"""The time of one training step. Run by `pytest --benchmark-only`."""

import math
from importlib.metadata import version
from importlib.util import find_spec

import pytest
import tensorflow as tf

from bench import outsiders
from bench.entries import ENTRIES
from bench.jobs import make_job
from bench.worker import Worker
from tfparity.pairs.catalogue import PAIRS

LARGE_BATCH = 1024
ROUNDS, ROUND_SECONDS = 5, 0.15
MOST_LOOKS = 40
CASES = [
    *(
        (pair.name, batch_size, entry)
        for pair in PAIRS.values()
        for batch_size in (pair.batch_size, LARGE_BATCH)
        for entry in ENTRIES
    ),
    *(
        (name, 64, entry)
        for name in outsiders.NETWORKS
        for entry in ["fit", "fit_tuned", "trainer", "trainer_threads"]
    ),
]


class StepClock:
    """Advances by one step's share of each round, as the worker's own clock measured it."""

    now = 0.0

    @classmethod
    def read(cls):
        return cls.now


class Trial:
    """A contestant under one thread setting, warmed up."""

    def __init__(self, worker, start_loss, tolerance):
        self.worker = worker
        assert worker.call("loss") == pytest.approx(start_loss, rel=tolerance)
        first = worker.call("train", 1)
        self.steps, self.step_seconds = 1, worker.call("train", 1)
        self.compile_seconds = max(first - self.step_seconds, 0)
        # Twice, since a call's fixed cost makes the first estimate too high.
        for _ in range(2):
            if self.step_seconds * self.steps < ROUND_SECONDS * 0.7:
                self.steps = math.ceil(ROUND_SECONDS / self.step_seconds)
                # `lax.scan` compiles once more for each length.
                self.step_seconds = min(self.round(), self.round())

    def round(self):
        seconds = self.worker.call("train", self.steps) / self.steps
        StepClock.now += seconds
        return seconds

    def gets_below(self, loss):
        """SGD's loss bounces, and batch norm's statistics lag, so one look is not enough."""
        for _ in range(MOST_LOOKS):
            if self.worker.call("loss") < loss:
                return True
            self.worker.call("train", self.steps)
        return False


@pytest.mark.benchmark(timer=StepClock.read)
@pytest.mark.parametrize(("name", "batch_size", "key"), CASES)
def test_training_step(benchmark, request, name, batch_size, key, device):
    entry = ENTRIES[key]
    if entry.gpu_only and "GPU" not in device:
        pytest.skip("mixed precision is timed on a GPU only")
    if not find_spec(entry.needs):
        pytest.skip(f"{entry.needs} is missing: install the `peers` extra")
    if key == "xla" and name in PAIRS and PAIRS[name].table:
        pytest.skip("XLA cannot compile string lookups")
    job, start_loss = make_job(name, batch_size, device)

    trials = []
    for threads in entry.threads:
        worker = Worker(entry, job, threads)
        request.addfinalizer(worker.close)
        trials.append(Trial(worker, start_loss, 1e-2 if entry.gpu_only else 1e-4))
    best = min(trials, key=lambda trial: trial.step_seconds)

    benchmark.group = f"{name}, batch {batch_size}, {device}"
    benchmark.pedantic(best.round, rounds=ROUNDS if best.step_seconds < 1 else 2)

    placed_on, device_peak_bytes = best.worker.call("placement")
    benchmark.extra_info.update(
        threads=best.worker.threads,
        compile_seconds=best.compile_seconds,
        peak_bytes=best.worker.call("peak_bytes"),
        device_peak_bytes=device_peak_bytes,
        device=placed_on,
        device_name=device_name(device),
        tf32=False,
        versions={package: version(package) for package in {"tensorflow", "keras", entry.needs}},
    )
    assert best.gets_below(start_loss), "the timed step did not train"


def device_name(device):
    kind, index = device[1:].split(":")
    physical = tf.config.list_physical_devices(kind)[int(index)]
    return tf.config.experimental.get_device_details(physical).get("device_name", kind)

"""The time of one training step. Run by `pytest --benchmark-only`."""

import math
from contextlib import ExitStack
from importlib.metadata import version
from importlib.util import find_spec
from statistics import median

import pytest
import tensorflow as tf

from bench import outsiders
from bench.entries import ENTRIES
from bench.jobs import make_job
from bench.trial import best_trial
from tfparity.pairs.catalogue import PAIRS

LARGE_BATCH = 1024
ROUNDS, PAIRED_ROUNDS = 7, 15
MOST_SECONDS = 1.5  # slow steps get fewer rounds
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
        for entry in ["fit", "fit_tuned", "trainer", "trainer_tuned"]
    ),
]


class StepClock:
    """Advances by one step's share of each round, as the worker's own clock measured it."""

    now = 0.0

    @classmethod
    def read(cls):
        return cls.now


class Yardstick:
    """The trainer of the case in hand. The machine's speed drifts, so peers take turns with it."""

    def __init__(self):
        self.job, self.stack = None, ExitStack()

    def trial(self, job, start_loss):
        if job is not self.job:
            self.stack.close()
            entry = ENTRIES["trainer_tuned"]  # as `tfparity train` runs it
            self.job, self.best = job, self.stack.enter_context(best_trial(entry, job, start_loss))
        return self.best


@pytest.fixture(scope="module")
def yardstick():
    yardstick = Yardstick()
    with yardstick.stack:
        yield yardstick


@pytest.mark.benchmark(timer=StepClock.read)
@pytest.mark.parametrize(("name", "batch_size", "key"), CASES)
def test_training_step(benchmark, yardstick, name, batch_size, key, device):
    entry = ENTRIES[key]
    if entry.gpu_only and "GPU" not in device:
        pytest.skip("mixed precision is timed on a GPU only")
    if not find_spec(entry.needs):
        pytest.skip(f"{entry.needs} is missing: install the `peers` extra")
    if key == "xla" and name in PAIRS and PAIRS[name].table:
        pytest.skip("XLA cannot compile string lookups")
    job, start_loss = make_job(name, batch_size, device)

    ours = yardstick.trial(job, start_loss) if entry.peer and name in PAIRS else None
    ratios = []

    with best_trial(entry, job, start_loss) as best:

        def one_round():
            seconds = best.round()
            StepClock.now += seconds
            if ours:
                ratios.append(seconds / ours.round())

        benchmark.group = f"{name}, batch {batch_size}, {device}"
        most = PAIRED_ROUNDS if ours else ROUNDS
        benchmark.pedantic(one_round, rounds=min(math.ceil(MOST_SECONDS / best.step_seconds), most))

        placed_on, device_peak_bytes = best.worker.call("placement")
        benchmark.extra_info.update(
            times_the_trainer=median(ratios) if ratios else None,
            threads=best.worker.threads,
            compile_seconds=best.compile_seconds,
            peak_bytes=best.worker.call("peak_bytes"),
            device_peak_bytes=device_peak_bytes,
            device=placed_on,
            device_name=device_name(device),
            tf32=False,
            versions={
                package: version(package) for package in {"tensorflow", "keras", entry.needs}
            },
        )
        assert best.has_trained(), "the timed step did not train"


def device_name(device):
    kind, index = device[1:].split(":")
    physical = tf.config.list_physical_devices(kind)[int(index)]
    return tf.config.experimental.get_device_details(physical).get("device_name", kind)

"""Saved models against their ports: a training step, a short job, and predictions."""

import math
from contextlib import closing
from copy import replace

import pytest

from bench.entries import REAL_ENTRIES, SERVING_ENTRIES, SHORT_ENTRIES
from bench.real_models import REAL_MODELS, ports_folder, real_job
from bench.rounds import StepClock, measure
from bench.worker import Worker
from tfparity.training.process import KERNEL_SETTINGS

SHORT_JOB_STEPS = 50
LARGE_BATCHES = 8  # a large batch to predict on is so many of training's

pytestmark = pytest.mark.benchmark(timer=StepClock.read)


@pytest.fixture(scope="session")
def jobs(tmp_path_factory):
    return {}, ports_folder(tmp_path_factory.mktemp("ports"))


@pytest.fixture
def job_of(request, jobs, name, device):
    """The same object for the same arguments, by which the yardstick knows a case."""
    if REAL_MODELS[name].path:
        request.getfixturevalue("shared")
    made, folder = jobs

    def job_of(rows=None):
        if (name, device, rows) not in made:
            job = real_job(name, folder)
            changes = {"batch_size": rows or job.batch_size, "kernel_settings": KERNEL_SETTINGS}
            made[name, device, rows] = replace(job, device=device, **changes)
        return made[name, device, rows]

    return job_of


@pytest.mark.parametrize(("name", "key"), [(n, key) for n in REAL_MODELS for key in REAL_ENTRIES])
def test_real_step(benchmark, yardstick, job_of, name, key):
    job = job_of()
    ours = yardstick.trial(REAL_ENTRIES["trainer"], job)
    with measure(benchmark, REAL_ENTRIES[key], job, ours) as best:
        before = best.worker.call("checksum")
        best.round()
        assert 0 < abs(best.worker.call("checksum") - before) < math.inf, "the step does not train"


@pytest.mark.parametrize(
    ("name", "size", "key"),
    [
        (name, size, key)
        for name in REAL_MODELS
        for size in ("one", "large")
        for key in SERVING_ENTRIES
    ],
)
def test_real_prediction(benchmark, yardstick, job_of, name, size, key):
    job = job_of(1 if size == "one" else LARGE_BATCHES * REAL_MODELS[name].batch_size)
    ours = yardstick.trial(SERVING_ENTRIES["trainer"], job)
    with measure(benchmark, SERVING_ENTRIES[key], job, ours) as best:
        assert best.worker.call("loss", False) == pytest.approx(ours.start_loss, rel=1e-4)


@pytest.mark.parametrize(("name", "key"), [(n, key) for n in REAL_MODELS for key in SHORT_ENTRIES])
def test_real_short_job(benchmark, job_of, name, key):
    entry, job = SHORT_ENTRIES[key], job_of()
    with closing(Worker(entry, job, entry.threads[0])) as worker:
        start = worker.call("checksum", False)
        benchmark.group = f"{name}, a short job, {job.device}"
        benchmark.pedantic(lambda: StepClock.add(worker.call("train", SHORT_JOB_STEPS)), rounds=1)
        assert worker.call("checksum", False) != start, "the weights did not move"

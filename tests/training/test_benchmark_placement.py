"""The benchmark's placement code, on a second logical CPU in place of a GPU."""

from contextlib import closing

import pytest

from bench.entries import ENTRIES
from bench.jobs import make_job
from bench.worker import Worker


@pytest.mark.parametrize("key", ["session", "in_graph", "function", "trainer"])
def test_contestant_trains_on_the_device_it_is_given(key):
    job, start_loss = make_job("mlp_shallow", 32, "/CPU:1")
    with closing(Worker(ENTRIES[key], job, ENTRIES[key].threads[0])) as worker:
        assert worker.call("loss", False) == pytest.approx(start_loss, rel=1e-5)
        worker.call("train", 10)
        assert worker.call("loss", False) < start_loss * 0.8
        assert worker.call("placement")[0].endswith("CPU:1")

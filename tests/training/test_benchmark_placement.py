"""One round of the benchmark, on the device in hand or else on a second logical CPU."""

from contextlib import closing

import pytest

from bench.entries import ENTRIES
from bench.jobs import make_job
from bench.worker import Worker, is_installed


def one_round(name, key, device):
    job, start_loss = make_job(name, 32, device)
    with closing(Worker(ENTRIES[key], job, ENTRIES[key].threads[0])) as worker:
        assert worker.call("loss", False) == pytest.approx(start_loss, rel=1e-5)
        worker.call("train", 20)
        assert worker.call("loss", False) < start_loss * 0.8
        return worker.call("placement")[0]


@pytest.mark.parametrize("key", ["session", "in_graph", "function", "trainer"])
def test_contestant_trains_on_the_device_it_is_given(key, device):
    device = "/CPU:1" if device == "/CPU:0" else device
    assert one_round("mlp_shallow", key, device).endswith(device[1:])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["lstm", "attention"])
@pytest.mark.parametrize("key", ["jax_jit", "torch"])
def test_a_peer_has_the_same_network(key, name):
    if not is_installed(ENTRIES[key]):
        pytest.skip(f"{key} is missing: install the `peers` extra")
    one_round(name, key, "/CPU:0")

"""One round of the benchmark, on a GPU or on the second logical CPU that stands for one."""

import os
from contextlib import closing
from types import SimpleNamespace

import pytest

from bench.entries import ENTRIES
from bench.jobs import make_job
from bench.worker import Worker, confine, is_installed


def one_round(name, key, device):
    job, start_loss = make_job(name, 32, device)
    with closing(Worker(ENTRIES[key], job, ENTRIES[key].threads[0])) as worker:
        assert worker.call("loss", False) == pytest.approx(start_loss, rel=1e-5)
        worker.call("train", 20)
        assert worker.call("loss", False) < start_loss * 0.8
        return worker.call("placement")[0]


@pytest.mark.parametrize("key", ["session", "in_graph", "function", "trainer"])
def test_contestant_trains_on_the_device_it_is_given(key, device):
    if device == "/CPU:0":
        pytest.skip("`pytest --pretend-gpu` runs a round of the benchmark")
    assert one_round("mlp_shallow", key, device).endswith(device[1:])


@pytest.mark.parametrize(("place", "visible"), [("/CPU:0", "-1"), ("/GPU:0", "0")])
def test_a_contestant_that_times_the_cpu_sees_no_gpu(place, visible, monkeypatch):
    monkeypatch.setattr(os, "environ", {"CUDA_VISIBLE_DEVICES": "0"})
    confine(ENTRIES["fit"], SimpleNamespace(device=place), None)
    assert os.environ["CUDA_VISIBLE_DEVICES"] == visible


@pytest.mark.slow
@pytest.mark.parametrize("name", ["lstm", "attention"])
@pytest.mark.parametrize("key", ["jax_jit", "torch"])
def test_a_peer_has_the_same_network(key, name):
    if not is_installed(ENTRIES[key]):
        pytest.skip(f"{key} is missing: install the `peers` extra")
    one_round(name, key, "/CPU:0")

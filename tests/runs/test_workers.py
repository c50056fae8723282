"""`tfparity train` as two workers on loopback that share one run folder."""

import json
import os
import socket

import numpy as np
import pytest

import tfparity
from tests.runs.helpers import start
from tfparity.runs.checkpoints import read_checkpoint


def run_workers(*words):
    with (
        socket.create_server(("127.0.0.1", 0)) as one,
        socket.create_server(("127.0.0.1", 0)) as two,
    ):
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (one, two)]}
    configs = [{"cluster": cluster, "task": {"type": "worker", "index": n}} for n in range(2)]
    workers = [start(*words, env=os.environ | {"TF_CONFIG": json.dumps(c)}) for c in configs]
    try:
        results = [worker.communicate(timeout=240) for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    assert [worker.returncode for worker in workers] == [0, 0], results


@pytest.mark.slow
def test_two_workers_train_and_resume_like_one_device(tmp_path, stripes):
    words = [
        "train",
        "mlp_sigmoid",
        "--data",
        stripes,
        "--batch-size",
        9,
        "--out",
        tmp_path / "two",
    ]
    run_workers(*words, "--epochs", 1)
    run_workers(*words, "--epochs", 2, "--resume")
    one = tfparity.train("mlp_sigmoid", tmp_path / "one", data=stripes, batch_size=9, epochs=2)
    assert tfparity.evaluate(tmp_path / "two").test_loss == pytest.approx(one.test_loss, abs=1e-5)
    expected = read_checkpoint(tmp_path / "one/last.npz")
    found = read_checkpoint(tmp_path / "two/last.npz")
    assert found.progress.history[1] == pytest.approx(expected.progress.history[1], abs=1e-5)
    for name, values in found.state.items():
        np.testing.assert_allclose(values, expected.state[name], atol=1e-5, err_msg=name)

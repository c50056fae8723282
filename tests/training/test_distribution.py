"""The same global batch gives the same weights on several replicas as on one device."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest

from tests.training import replicas

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def one_device():
    return replicas.train(replicas.build())


def run_together(mode, folder, environments):
    files = [folder / f"{index}.npz" for index in range(len(environments))]
    with ExitStack() as stack:
        processes = []
        for file, environment in zip(files, environments, strict=True):
            command = [sys.executable, replicas.__file__, mode, file]
            processes.append(subprocess.Popen(command, env=os.environ | environment))
            stack.callback(processes[-1].kill)
        assert [process.wait(timeout=300) for process in processes] == [0] * len(files)
    return [dict(np.load(file)) for file in files]


def assert_same(values, expected):
    np.testing.assert_allclose(values, expected, rtol=1e-5, atol=2e-6, equal_nan=False)


def test_two_logical_cpus(one_device, tmp_path):
    [result] = run_together("mirrored", tmp_path, [{}])
    assert_same(result["weights"], one_device)
    assert "every replica would draw the same" in str(result["refusal"])
    assert str(result["device"]).endswith("CPU:1")
    assert_same(result["placed"], one_device)


def test_two_worker_processes(one_device, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (a, b)]}
    tasks = [{"cluster": cluster, "task": {"type": "worker", "index": index}} for index in (0, 1)]
    results = run_together("workers", tmp_path, [{"TF_CONFIG": json.dumps(task)} for task in tasks])
    assert [bool(result["chief"]) for result in results] == [True, False]
    for result in results:
        assert_same(result["weights"], one_device)

"""Two replicas equal one device, on even, uneven and empty shards. See replicated.py."""

import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.compat.everything import OPTIMIZERS


def run(root, kinds, **environment):
    process = subprocess.run(
        [sys.executable, "-m", "tests.compat.replicated", *kinds],
        cwd=root,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert process.returncode == 0, process.stderr[-3000:]


@pytest.mark.slow
def test_two_devices(pytestconfig):
    run(pytestconfig.rootpath, OPTIMIZERS)


@pytest.mark.slow
def test_two_workers(pytestconfig):
    with (
        socket.create_server(("localhost", 0)) as one,
        socket.create_server(("localhost", 0)) as two,
    ):
        cluster = {"worker": [f"localhost:{free.getsockname()[1]}" for free in (one, two)]}

    def worker(index):
        config = {"cluster": cluster, "task": {"type": "worker", "index": index}}
        run(pytestconfig.rootpath, OPTIMIZERS, TF_CONFIG=json.dumps(config))

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(worker, range(2)))

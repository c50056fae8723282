"""One contestant in one process: thread counts and peak memory belong to a process."""

import multiprocessing
import os
import subprocess
import sys
import time
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from multiprocessing.connection import Connection
from pathlib import Path

from bench.entries import ONE
from bench.memory import count_inherited_code, peak_bytes

ROOT = Path(__file__).parents[1]


def own_python(entry):
    """A peer's environment, if `bench.environments` has made one."""
    python = ROOT / ".benchmarks" / entry.needs / "bin/python"
    return python if python.exists() else None


def is_installed(entry):
    return bool(own_python(entry) or find_spec(entry.needs))


def load(entry):
    module, name = entry.contestant.split(":")
    return getattr(import_module(f"bench.{module}"), name)


def confine(entry, job, threads):
    if "CPU" in job.device:  # with a GPU in sight, Keras and JAX would take other branches
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
        os.environ["JAX_PLATFORMS"] = "cpu"
        if threads == ONE and hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        if not entry.stock:
            os.environ.update(job.kernel_settings)


def serve(connection, forked):
    entry, job, threads = connection.recv()
    all_counted = not forked or count_inherited_code()
    confine(entry, job, threads)
    contestant = load(entry)(job, threads)

    def train(steps):
        batches = job.batches(steps)
        started = time.perf_counter()
        return contestant.train(batches) or time.perf_counter() - started

    packages = ["tensorflow", "keras"] if entry.needs == "tensorflow" else [entry.needs]
    calls = {
        "train": train,
        "peak_bytes": peak_bytes if all_counted else lambda: None,
        "versions": lambda: {package: version(package) for package in packages},
    }
    while True:
        name, arguments = connection.recv()
        connection.send((calls.get(name) or getattr(contestant, name))(*arguments))


class Worker:
    def __init__(self, entry, job, threads):
        self.threads = threads
        self.connection, theirs = multiprocessing.Pipe()
        if entry.needs == "tensorflow":
            # Forked from a process that has imported TensorFlow but not started it, to save time.
            context = multiprocessing.get_context("forkserver")
            context.set_forkserver_preload(["bench.ported", "bench.sessions"])
            self.process = context.Process(target=serve, args=(theirs, True))
            self.process.start()
            self.wait = self.process.join
        else:
            command = [own_python(entry) or sys.executable, "-m", "bench.worker", theirs.fileno()]
            self.process = subprocess.Popen(
                list(map(str, command)),
                pass_fds=[theirs.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [ROOT, ROOT / "src"]))},
            )
            self.wait = self.process.wait
        theirs.close()  # so that its death ends a wait
        self.connection.send((entry, job, threads))

    def call(self, name, *arguments):
        self.connection.send((name, arguments))
        return self.connection.recv()

    def close(self):
        self.process.kill()
        self.wait()


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])), forked=False)

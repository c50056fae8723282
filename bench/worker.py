"""One contestant in one process: thread counts and peak memory belong to a process."""

import multiprocessing
import os
import time
from importlib import import_module

from bench.entries import ONE
from bench.memory import count_inherited_code, peak_bytes


def load(entry):
    module, name = entry.contestant.split(":")
    return getattr(import_module(f"bench.{module}"), name)


def serve(connection, entry, job, threads, forked):
    all_counted = not forked or count_inherited_code()
    if threads == ONE and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    if not entry.stock:
        os.environ.update(job.kernel_settings)
    contestant = load(entry)(job, threads)

    def train(steps):
        batches = job.batches(steps)
        started = time.perf_counter()
        return contestant.train(batches) or time.perf_counter() - started

    calls = {"train": train, "peak_bytes": peak_bytes if all_counted else lambda: None}
    while True:
        name, arguments = connection.recv()
        connection.send((calls.get(name) or getattr(contestant, name))(*arguments))


class Worker:
    def __init__(self, entry, job, threads):
        # Forked from a process that has imported TensorFlow but not started it, to save seconds.
        forks = entry.needs == "tensorflow" and os.name == "posix"
        context = multiprocessing.get_context("forkserver" if forks else "spawn")
        if forks:
            context.set_forkserver_preload(["bench.keras_loops", "bench.sessions"])
        self.threads = threads
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs, entry, job, threads, forks))
        self.process.start()
        theirs.close()  # so that its death ends a wait

    def call(self, name, *arguments):
        self.connection.send((name, arguments))
        return self.connection.recv()

    def close(self):
        self.process.kill()
        self.process.join()

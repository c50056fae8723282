"""Time one contestant, in turns with the trainer."""

import math
from contextlib import ExitStack, contextmanager, nullcontext
from statistics import median

import tensorflow as tf

from bench.trial import best_trial

FEWEST_ROUNDS, ROUNDS = 3, 7
MOST_SECONDS = 1.0  # slow steps get fewer rounds


class StepClock:
    """Advances by one step's share of each round, as the worker's own clock measured it."""

    now = 0.0

    @classmethod
    def read(cls):
        return cls.now

    @classmethod
    def add(cls, seconds):
        cls.now += seconds


class Yardstick:
    """The trainer of the case in hand. The machine's speed drifts, so peers take turns with it."""

    def __init__(self):
        self.case, self.stack = (None, None), ExitStack()

    def trial(self, entry, job, start_loss=None):
        if entry is not self.case[0] or job is not self.case[1]:
            self.stack.close()
            self.case = None, None
            self.best = self.stack.enter_context(best_trial(entry, job, start_loss))
            self.case = entry, job
        return self.best


@contextmanager
def measure(benchmark, entry, job, ours):
    """Yields the contestant's trial. `ours` is the trainer's."""
    ratios, is_ours = [], entry is ours.entry
    with nullcontext(ours) if is_ours else best_trial(entry, job, ours.start_loss) as best:

        def one_round():
            StepClock.add(seconds := best.round())
            if entry.peer:
                ratios.append(seconds / ours.round())

        benchmark.group = f"{job.model}, batch {job.batch_size}, {job.device}"
        rounds = min(math.ceil(MOST_SECONDS / best.step_seconds), ROUNDS)
        benchmark.pedantic(one_round, rounds=max(rounds, FEWEST_ROUNDS))

        placed_on, device_peak_bytes = best.worker.call("placement")
        benchmark.extra_info.update(
            times_the_trainer=median(ratios) if ratios else None,
            threads=best.worker.threads,
            compile_seconds=best.compile_seconds,
            peak_bytes=best.worker.call("peak_bytes"),
            device_peak_bytes=device_peak_bytes,
            device=placed_on,
            device_name=device_name(job.device),
            tf32=False,
            versions=best.worker.call("versions"),
        )
        yield best


def device_name(device):
    kind, index = device[1:].split(":")
    if kind == "CPU":
        return kind
    physical = tf.config.list_physical_devices(kind)[int(index)]
    return tf.config.experimental.get_device_details(physical).get("device_name", kind)

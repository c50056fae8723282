"""A contestant under the best of its thread settings, warmed up."""

import math
from contextlib import ExitStack, closing, contextmanager

import pytest

from bench.worker import Worker

ROUND_SECONDS = 0.1
MOST_LOOKS, STEPS_PER_LOOK = 40, 4
CLEAR_FALL = 0.9  # far more than another dropout mask moves the loss


class Trial:
    def __init__(self, entry, start_loss, worker):
        self.entry, self.start_loss = entry, start_loss
        self.worker, self.first_loss = worker, worker.call("loss", True)
        first = worker.call("train", 1)
        self.steps, self.step_seconds = 1, worker.call("train", 1)
        self.compile_seconds = max(first - self.step_seconds, 0)
        # Twice, since a call's fixed cost makes the first estimate too high.
        for _ in range(2):
            if self.step_seconds * self.steps < ROUND_SECONDS * 0.7:
                self.steps = math.ceil(ROUND_SECONDS / self.step_seconds)
                # `lax.scan` compiles once more for each length.
                self.step_seconds = min(self.round(), self.round())

    def round(self):
        """Seconds per step."""
        return self.worker.call("train", self.steps) / self.steps

    def has_trained(self):
        """SGD's loss bounces, so one look is not enough."""
        for _ in range(MOST_LOOKS):
            if self.worker.call("loss", True) < self.first_loss * CLEAR_FALL:
                return True
            self.worker.call("train", max(self.steps, STEPS_PER_LOOK))
        return False


@contextmanager
def best_trial(entry, job, start_loss=None):
    """Each worker must start from `start_loss`, if that is known."""
    settings = entry.threads[:1] if "GPU" in job.device else entry.threads
    with ExitStack() as stack:
        workers = [stack.enter_context(closing(Worker(entry, job, t))) for t in settings]
        start_loss = start_loss or workers[0].call("loss", False)
        for worker in workers:  # which also waits for all to be idle
            tolerance = 1e-2 if entry.gpu_only else 1e-4
            assert worker.call("loss", False) == pytest.approx(start_loss, rel=tolerance)
        trials = [Trial(entry, start_loss, worker) for worker in workers]
        yield min(trials, key=lambda trial: trial.step_seconds)

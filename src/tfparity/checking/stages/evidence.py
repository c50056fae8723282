"""The steps that a check took, kept for the diagnosis of those that differ."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from tfparity.checking.rig import Rig
from tfparity.checking.stages.optimizers import Optimizers
from tfparity.checking.stages.stepping import Step, Stepper
from tfparity.checking.verdict import Mismatch, Stage
from tfparity.graph.flow import Array
from tfparity.graph.training import Trained


@dataclass
class Evidence(Mismatch):
    rig: Rig
    stepper: Stepper
    optimizers: Optimizers
    steps: list[tuple[str, Step]]  # each with the name of its run

    def first_failure(self, stage: Stage) -> Step | None:
        return next((step for _, step in self.steps if step.failing(stage)), None)

    @property
    def main(self) -> Trained:
        """How TF1 trains a typical weight."""
        assert self.rig.old.training is not None
        return self.rig.old.training.main

    def failing(self, step: Step, stage: Stage) -> list[int]:
        """The weights that differ, from the input on."""
        return self.in_flow_order(step.failing(stage))

    def run_of(self, step: Step) -> str:
        return next(name for name, other in self.steps if other is step)

    def changes(self, step: Step, index: int) -> tuple[Array, Array]:
        """What the step added to a weight, in TF1 and in the port."""
        before = self.rig.setup.pairing.links[index].value(step.state)
        return step.tf1.weights[index] - before, step.port.weights[index] - before

    def in_flow_order(self, indices: Iterable[Any]) -> list[int]:
        weights = [index for index in indices if isinstance(index, int)]
        return sorted(weights, key=lambda index: self.rig.setup.pairing.ported[index].position)

"""The steps that a check took, kept for the diagnosis of those that differ."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from tfparity.checking.rig import Rig
from tfparity.checking.stages.optimizers import Optimizers
from tfparity.checking.stages.schedule import Group, Schedule
from tfparity.checking.stages.stepping import Step, Stepper
from tfparity.checking.verdict import Mismatch, Stage
from tfparity.graph.flow import Array


class Taken(NamedTuple):
    run: str
    number: int  # of the steps that the optimizers had made before it
    step: Step


@dataclass
class Evidence(Mismatch):
    optimizers: Optimizers
    schedule: Schedule
    steps: list[Taken]

    @property
    def rig(self) -> Rig:
        return self.optimizers.rig

    @property
    def stepper(self) -> Stepper:
        return self.optimizers.stepper

    def first_failure(self, stage: Stage) -> Step | None:
        return next((taken.step for taken in self.steps if taken.step.failing(stage)), None)

    @cached_property
    def group(self) -> Group:
        """The optimizers of the first weight whose update differs."""
        step, groups = self.first_failure("update"), self.schedule.groups
        failing = self.failing(step, "update") if step else []
        return next((each for i in failing for each in groups if i in each.indices), groups[0])

    @property
    def loss(self) -> str:
        """TF1's loss of the first objective that differs."""
        step = self.first_failure("loss")
        losses = self.stepper.objectives[step.tf1.focus if step else 0].losses
        return losses[0] if losses else self.stepper.loss

    def failing(self, step: Step, stage: Stage) -> list[int]:
        """The weights that differ, from the input on."""
        return self.in_flow_order(step.failing(stage))

    def taken(self, step: Step) -> Taken:
        return next(taken for taken in self.steps if taken.step is step)

    def changes(self, step: Step, index: int) -> tuple[Array, Array]:
        """What the step added to a weight, in TF1 and in the port."""
        before = self.rig.setup.pairing.links[index].value(step.state)
        return step.tf1.weights[index] - before, step.port.weights[index] - before

    def in_flow_order(self, indices: Iterable[Any]) -> list[int]:
        weights = [index for index in indices if isinstance(index, int)]
        return sorted(weights, key=lambda index: self.rig.setup.pairing.ported[index].position)

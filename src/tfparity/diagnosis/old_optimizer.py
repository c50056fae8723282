"""TF1's optimizer, as the Keras object that takes the same steps."""

from copy import replace
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfparity.checking.stages.evidence import Evidence
from tfparity.checking.stages.schedule import Group, Schedule
from tfparity.graph.original import Recipe
from tfparity.model.blocks import Unknown
from tfparity.model.opening import simplify
from tfparity.model.training.lifting import qualified, spelled
from tfparity.model.training.optimizers import find_optimizers
from tfparity.model.training.regime import Formula, built
from tfparity.weights.optimizer_state import rate_at


class OldOptimizer(NamedTuple):
    name: str  # as TF1 knew it
    optimizer: Any
    schedule: str | None  # the source of its rate, if that is a stock schedule


class OldRate(keras.optimizers.schedules.LearningRateSchedule):
    """A schedule that asks the old graph."""

    def __init__(self, schedule: Schedule, tensor: str) -> None:
        self.at = lambda step: np.float32(schedule.old_rate(tensor, int(step)))

    def __call__(self, step: Any) -> Any:
        return tf.ensure_shape(tf.numpy_function(self.at, [step], tf.float32), [])

    def get_config(self) -> dict[str, Any]:
        return {}


def old_optimizer(evidence: Evidence, group: Group) -> OldOptimizer | None:
    """None if no idiom knows the update."""
    recipe, rig = _recipe(evidence, group), evidence.rig
    if recipe is None:
        return None
    settings: dict[str, Any] = {
        key: float(rig.setup.train_feeds[value.tensor]) if isinstance(value, Unknown) else value
        for key, value in (recipe.settings or {}).items()
    }
    if "exclude" in settings:  # by the port's names
        links = [link for link in rig.setup.links if link.parts[0] in settings["exclude"]]
        settings["exclude"] = [f"^{rig.port.weights[link.index].path}$" for link in links]
    rate, tensor = settings["learning_rate"], evidence.schedule.rate_tensor(group)
    if isinstance(rate, Formula) and not tensor:
        return None
    stock = not isinstance(rate, Formula) and _has_the_rates(evidence, group, built(rate))
    if tensor and not stock:
        settings["learning_rate"] = OldRate(evidence.schedule, tensor)
    name = recipe.kind.rpartition(".")[2].replace("Keras2", "Keras 2 ")
    name = name if group.trained.optimizer == "hand-written" else group.trained.optimizer
    source = spelled(rate) if stock and isinstance(rate, Recipe) else None
    return OldOptimizer(name, built(replace(recipe, settings=settings)), source)


def _recipe(evidence: Evidence, group: Group) -> Recipe | None:
    rig, reading = evidence.rig, evidence.stepper.reading
    if compiled := rig.old.runner.model.compiled:
        return qualified(compiled.optimizer, "optimizers")
    name = rig.setup.pairing.links[group.indices[0]].parts[0]
    training = next(
        t for t in evidence.optimizers.trainings if t.variables.get(name) is group.trained
    )
    graph = simplify(rig.old.runner, list(dict.fromkeys(reading.data)), [])
    found = find_optimizers(rig.old.runner, graph, training)
    return next(each.recipe for each in found if name in each.variables)


def _has_the_rates(evidence: Evidence, group: Group, rate: Any) -> bool:
    """A lifted schedule takes each step for one count, and the old counter may run otherwise."""
    rates, holder = evidence.schedule.rates(group), keras.optimizers.SGD(rate)
    ours = [each for each, _ in rates.values()]
    return np.allclose([rate_at(holder, n) for n in rates], ours, 1e-3, 1e-6 * max(ours, default=0))

"""The state of a pair's TF2 side, under the names of a TF1 checkpoint."""

import keras
import numpy as np

from tfparity.pairs.side import State


class KerasState:
    def __init__(self, model: keras.Model) -> None:
        self.model = model
        if not model.optimizer.built:
            model.optimizer.build(model.trainable_variables)

    def state(self) -> State:
        return {name: np.array(variable.numpy()) for name, variable in self._variables().items()}

    def restore(self, state: State) -> None:
        for name, variable in self._variables().items():
            variable.assign(state[name])
        # A dropout layer counts its calls, one per step.
        for layer in self.model.layers:
            if isinstance(layer, keras.layers.Dropout):
                layer.seed_generator.state.assign([layer.seed, int(state["global_step"])])

    def _variables(self) -> dict[str, keras.Variable]:
        optimizer = self.model.optimizer
        variables = {"global_step": optimizer.iterations}
        for weight in self.model.weights:
            # By layer path, as TF1 names them by scope. The model's own name is not part of it.
            name = weight.path.removeprefix(f"{self.model.name}/")
            variables[name] = weight
            if weight.trainable and hasattr(optimizer, "slots"):
                variables |= {f"{name}/{slot}": v for slot, v in optimizer.slots(weight).items()}
        return variables

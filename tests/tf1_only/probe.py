"""A view into the TF1 side of a pair. Needs only `compat_v1/`, and runs on Python 3.7."""

import importlib
import pkgutil

import numpy as np
import tensorflow.compat.v1 as tf

import compat_v1
from compat_v1 import loop
from tests.properties import draws

_MODULES = {
    module.name: importlib.import_module(f"compat_v1.{module.name}")
    for module in pkgutil.iter_modules(compat_v1.__path__)
}
NAMES = [name for name, module in _MODULES.items() if hasattr(module, "build")]
SEED = 7


def plain_layout(name):
    module = _MODULES[name]
    return draws.plain_layout(
        hasattr(module, "encode"), hasattr(module, "conv"), is_sequential(name)
    )


def is_sequential(name):
    return hasattr(_MODULES[name], "as_sequence")


def build_probe(name, dtype):
    model = _MODULES[name].build(**plain_layout(name), seed=SEED, dtype=tf.as_dtype(dtype))
    return SessionProbe(model)


class SessionProbe:
    def __init__(self, model):
        self.model = model
        with model.graph.as_default():
            variables = {variable.op.name: variable for variable in tf.global_variables()}
            inputs = model.inputs if isinstance(model.inputs, dict) else {"images": model.inputs}
            sources = {name: x for name, x in inputs.items() if x.dtype.is_floating}
            sources.update({variable.op.name: variable for variable in tf.trainable_variables()})
            self.gradients = dict(zip(sources, tf.gradients(model.loss, list(sources.values()))))
        self._initializers = [variable.initializer for variable in variables.values()]
        # Adam's powers of beta have no twin: in TF2 they follow from the step.
        self.variables = {name: v for name, v in variables.items() if not name.endswith("_power")}
        self.session = loop.start(model)
        self.fresh = self.state()

    def state(self):
        return {name: np.array(value) for name, value in self.session.run(self.variables).items()}

    def restore(self, state):
        """Start again from these values, with the powers of beta as they are at step 0."""
        feed = {v.initializer.inputs[1]: state[name] for name, v in self.variables.items()}
        self.session.run(self._initializers, feed)

    def save(self, path):
        with self.model.graph.as_default():
            self.model.saver.save(
                self.session, str(path), write_meta_graph=False, write_state=False
            )

    def load(self, path):
        with self.model.graph.as_default():
            self.model.saver.restore(self.session, str(path))

    def observe(self, batch, training):
        """The logits and loss, and the gradient of the loss for every weight and input."""
        outputs = {"logits": self.model.logits, "loss": self.model.loss}
        feed = loop.feed(self.model, *batch, training=training)
        return self.session.run((outputs, self.gradients), feed)

    def train(self, batches):
        return loop.run_epoch(self.session, self.model, batches, training=True)

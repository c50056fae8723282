"""The two sides of a pair, built for the same data, and the checks that hold them together."""

import functools
from dataclasses import dataclass

import keras
import numpy as np
import tensorflow as tf
from tfparity.reference import loop

from tests.properties import draws, oracle
from tests.properties.bounds import UPDATES, VALUES, Mismatch, assert_close
from tests.tf1_only.probe import SEED, SessionProbe
from tfparity.pairs.keras_state import KerasState

# Nearer than this to a switch of ReLU or pooling, float32 rounding can decide which way it falls,
# and either gradient is then right.
SAFE_MARGIN = 3e-7


def tensors(batch):
    return tf.nest.map_structure(tf.constant, batch)


class KerasProbe(KerasState):
    """`SessionProbe`'s twin. It trains eagerly, by the model's own `train_step`."""

    def __init__(self, model):
        super().__init__(model)
        # With a GPU listed, Keras would trace cuDNN's kernel, which neither XLA nor a CPU can run.
        for layer in model.layers:
            if isinstance(layer, keras.layers.LSTM):
                layer.use_cudnn = False
        self.fresh = self.state()

    def observe(self, batch, training):
        inputs, labels = tensors(batch)
        named = inputs if isinstance(inputs, dict) else {"images": inputs}
        sources = {name: x for name, x in named.items() if x.dtype.is_floating}
        sources |= {w.path.partition("/")[2]: w.value for w in self.model.trainable_weights}
        # A call in training mode moves statistics and seeds; in TF1 only the training op does.
        before = [(v, v.numpy()) for v in self.model.non_trainable_variables]
        with tf.GradientTape() as tape:
            tape.watch(sources)
            logits = self.model(inputs, training=training)
            loss = self.model.compute_loss(inputs, labels, logits, training=training)
        gradients = tape.gradient(loss, sources, unconnected_gradients="zero")
        for variable, value in before:
            variable.assign(value)
        return tf.nest.map_structure(np.asarray, ({"logits": logits, "loss": loss}, gradients))

    def load(self, path):
        """Carry over a TF1 checkpoint."""
        checkpoint = tf.train.load_checkpoint(str(path))
        names = checkpoint.get_variable_to_shape_map()
        self.restore({name: checkpoint.get_tensor(name) for name in names})

    def train(self, batches):
        return loop.run_epoch(self.model, self.model.train_step, map(tensors, batches))


@dataclass(frozen=True)
class Case:
    """What a test draws once the shapes of the weights are settled."""

    seed: int = 0
    rows: tuple[int, ...] = (4, 4, 3)  # of each batch
    texture: str = "smooth"
    biased: bool = True


class Twins:
    def __init__(self, pair, arguments, build_tf2=None):
        self.pair, self.arguments, self.dtype = pair, arguments, keras.config.floatx()
        self.tf1 = _session_probe(pair, _Hashable(arguments), self.dtype)
        self.tf2 = KerasProbe((build_tf2 or pair.tf2)(**arguments, seed=SEED))

    def draw(self, case):
        """A state and its batches."""
        random = np.random.RandomState(case.seed)
        # Cold Adam magnifies rounding 1e5 times. That is too much in float32, and too much after
        # batch norm has magnified it 30 times per layer, as it does on a blank image.
        warm = self.dtype == "float32" or case.texture == "blank"
        state = draws.state(random, self.tf1.fresh, warm, case.biased)
        batches = [
            draws.batch(
                random, self.arguments, rows, self.dtype, case.texture, self.pair.sequential
            )
            for rows in case.rows
        ]
        return state, batches

    def oracle(self, state, inputs, training):
        def noise(shape):
            return tf.random.stateless_uniform(shape, [SEED, int(state["global_step"])]).numpy()

        return oracle.Forward(self.pair.name, self.arguments, state, inputs, training, noise)

    def is_decided(self, state, batches, training=True):
        """Whether rounding decides no ReLU and no pooling while these batches are trained on."""
        if self.dtype == "float64":
            return True
        self.tf1.restore(state)
        for batch in batches:
            if self.oracle(self.tf1.state(), batch[0], training).margin < SAFE_MARGIN:
                return False
            self.tf1.train([batch])
        return True

    def first_decided(self, training=True, **traits):
        drawn = (self.draw(Case(seed, **traits)) for seed in range(100))
        return next(each for each in drawn if self.is_decided(*each, training))

    def assert_same_variables(self):
        def outline(state):
            return {name: (value.shape, value.dtype) for name, value in state.items()}

        tf1, tf2 = outline(self.tf1.fresh), outline(self.tf2.fresh)
        if tf1 != tf2:
            raise Mismatch(f"variables differ: {sorted(tf1.items() ^ tf2.items(), key=str)}")

    def assert_same_values(self, state, batch, training):
        self.tf1.restore(state)
        self.tf2.restore(state)
        tf1_outputs, tf1_gradients = self.tf1.observe(batch, training)
        tf2_outputs, tf2_gradients = self.tf2.observe(batch, training)
        assert_close(tf2_outputs, tf1_outputs, VALUES)
        assert_close(tf2_gradients, tf1_gradients, VALUES)

    def assert_same_training(self, state, batches, train_tf2=None):
        self.tf1.restore(state)
        self.tf2.restore(state)
        tf1_scores = self.tf1.train(batches)
        tf2_scores = (train_tf2 or self.tf2.train)(batches)
        assert_close(self.tf2.state(), self.tf1.state(), UPDATES)
        assert_same_scores(tf2_scores, tf1_scores)


def assert_same_scores(actual, expected):
    """The mean loss and accuracy that a loop reports. TF1 counts its hits in float32."""
    actual, expected = ({k: np.float32(v) for k, v in s.items()} for s in (actual, expected))
    assert_close(actual, expected, VALUES)


class _Hashable(dict):
    def __hash__(self):
        return hash(repr(self))


@functools.lru_cache(maxsize=64)
def _session_probe(pair, arguments, dtype):
    return SessionProbe(pair.tf1(**arguments, seed=SEED, dtype=tf.as_dtype(dtype)))


@functools.lru_cache(maxsize=64)
def _twins(pair, arguments, dtype, device):
    return Twins(pair, arguments)


def twins_for(pair, arguments, device):
    """Building costs more than checking, so the tests share what is built."""
    return _twins(pair, _Hashable(arguments), keras.config.floatx(), device)

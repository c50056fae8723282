"""One small model that uses what XLA compiles of `tfparity.compat`, with a sparse gradient."""

import keras
import numpy as np

from tests.golden import optimizers, plain_optimizers
from tfparity import compat

# For each optimizer, the last of its cases: the one with no setting at its default.
OPTIMIZERS = dict([*optimizers.CASES.values(), *plain_optimizers.CASES.values()])
OPTIMIZERS["AdamWeightDecay"] = plain_optimizers.BERT


def build(kind, *, clipped=True):
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input([2, 3], dtype="int32"),
            keras.layers.Embedding(40, 2),
            compat.Resizing(3, 4, "nearest", align_corners=True),
            compat.BatchNormalization(momentum=0.5, synchronized=True),
            keras.layers.Activation(compat.hard_sigmoid),
            compat.Dropout(0.3, seed=1),
            keras.layers.Flatten(),
            keras.layers.Dense(3),
        ]
    )
    loss = compat.WeightedLoss(keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    settings = {k: v for k, v in OPTIMIZERS[kind].items() if clipped or "clip" not in k}
    model.compile(getattr(compat, kind)(0.01, **settings), loss)
    model.optimizer.build(model.trainable_variables)
    return model


def batch(seed, rows=6):
    random = np.random.RandomState(seed)
    weights = np.resize(np.float32([2, 0, 0.5, 1]), rows)
    return random.randint(40, size=(rows, 2, 3)), random.randint(3, size=rows), weights


def state(model):
    variables = [*model.variables, *model.optimizer.variables]
    return {f"{index} {each.shape}": each.numpy() for index, each in enumerate(variables)}

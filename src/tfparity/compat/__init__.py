"""TF1's exact arithmetic as ordinary Keras 3 objects."""

from tfparity.compat.activations import hard_sigmoid
from tfparity.compat.adam import Adam
from tfparity.compat.batch_norm import BatchNormalization
from tfparity.compat.dropout import Dropout
from tfparity.compat.losses import WeightedLoss
from tfparity.compat.optimizers import Adadelta, Adagrad, Ftrl, Momentum, RMSProp
from tfparity.compat.resize import Resizing

__all__ = [
    "Adadelta",
    "Adagrad",
    "Adam",
    "BatchNormalization",
    "Dropout",
    "Ftrl",
    "Momentum",
    "RMSProp",
    "Resizing",
    "WeightedLoss",
    "hard_sigmoid",
]

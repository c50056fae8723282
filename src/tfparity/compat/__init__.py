"""TF1's exact arithmetic as ordinary Keras 3 objects."""

from tfparity.compat.activations import hard_sigmoid
from tfparity.compat.adam import Adam
from tfparity.compat.batch_norm import BatchNormalization
from tfparity.compat.bert import AdamWeightDecay, WarmUp
from tfparity.compat.categorical_columns import (
    BucketColumn,
    HashColumn,
    IdentityColumn,
    VocabularyColumn,
)
from tfparity.compat.combined_columns import CrossColumn, WeightedColumn
from tfparity.compat.crossentropies import (
    clipped_binary_crossentropy,
    clipped_categorical_crossentropy,
    clipped_sparse_categorical_crossentropy,
)
from tfparity.compat.dense_columns import EmbeddingColumn, IndicatorColumn, SortedConcatenate
from tfparity.compat.dropout import Dropout
from tfparity.compat.keras2_adam import Keras2Adam, Keras2Adamax, Keras2Nadam
from tfparity.compat.keras2_optimizers import (
    Keras2Adadelta,
    Keras2Adagrad,
    Keras2RMSprop,
    Keras2SGD,
)
from tfparity.compat.losses import WeightedLoss
from tfparity.compat.optimizers import Adadelta, Adagrad, Ftrl, Momentum, RMSProp
from tfparity.compat.regularizers import SummedOverBatch
from tfparity.compat.resize import Resizing

__all__ = [
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamWeightDecay",
    "BatchNormalization",
    "BucketColumn",
    "CrossColumn",
    "Dropout",
    "EmbeddingColumn",
    "Ftrl",
    "HashColumn",
    "IdentityColumn",
    "IndicatorColumn",
    "Keras2Adadelta",
    "Keras2Adagrad",
    "Keras2Adam",
    "Keras2Adamax",
    "Keras2Nadam",
    "Keras2RMSprop",
    "Keras2SGD",
    "Momentum",
    "RMSProp",
    "Resizing",
    "SortedConcatenate",
    "SummedOverBatch",
    "VocabularyColumn",
    "WarmUp",
    "WeightedColumn",
    "WeightedLoss",
    "clipped_binary_crossentropy",
    "clipped_categorical_crossentropy",
    "clipped_sparse_categorical_crossentropy",
    "hard_sigmoid",
]

"""The classifiers and their recipes. No other module knows their names."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

from tfparity.errors import InputError


@dataclass(frozen=True)
class Pair:
    """One classifier, written once in `compat_v1/` and once in `reference/`."""

    name: str
    network: str
    data_set: str
    batch_size: int
    epochs: int
    target_accuracy: float
    max_steps: int | None = None  # ends the last epoch early, unless the user sets the epochs
    validation_share: float = 0.0
    patience: int | None = None  # stop early, and report the weights of the best validation loss
    table: bool = False
    convolutional: bool = False
    sequential: bool = False  # reads an image as a sequence of rows

    def tf1(self, **arguments: Any) -> Any:
        """A `compat_v1.classifier.Classifier`. Takes what `tf2` takes, and `dtype`."""
        return import_module(f"tfparity.compat_v1.{self.name}").build(**arguments)

    def tf2(self, **arguments: Any) -> Any:
        """A built and compiled Keras model.

        Takes `classes` and `seed`, with `input_shape` for images or `numbers` and `categories`
        for a table.
        """
        return import_module(f"tfparity.reference.{self.name}").build(**arguments)


# fmt: off
PAIRS = {pair.name: pair for pair in [
    Pair("softmax", "one dense layer", "mnist", 100, 2, 0.91,
         max_steps=1000, validation_share=1 / 12),
    Pair("mlp_sigmoid", "100 and 50 sigmoid units", "mnist", 128, 10, 0.965,
         validation_share=0.2, patience=10),
    Pair("mlp_dropout", "128 ReLU units, dropout", "mnist", 32, 5, 0.974),
    Pair("mlp_shallow", "128 ReLU units", "fashion-mnist", 32, 10, 0.87),
    Pair("mlp_deep", "twice 128 ReLU units", "fashion-mnist", 32, 10, 0.87),
    Pair("cnn", "three convolutions", "fashion-mnist", 32, 10, 0.885, convolutional=True),
    Pair("cnn_batchnorm", "three convolutions with batch norm", "mnist", 128, 10, 0.985,
         validation_share=0.2, patience=10, convolutional=True),
    Pair("lstm", "64 LSTM units over the rows", "fashion-mnist", 128, 4, 0.85, sequential=True),
    Pair("attention", "one transformer block over the rows", "fashion-mnist", 128, 2, 0.85,
         sequential=True),
    Pair("titanic", "table features, twice 128 ReLU units", "titanic", 12, 20, 0.78, table=True),
]}
# fmt: on


def find_pair(name: str) -> Pair:
    if name not in PAIRS:
        raise InputError(f"there is no pair named {name!r}; choose from {', '.join(PAIRS)}")
    return PAIRS[name]

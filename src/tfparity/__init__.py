"""Move from TensorFlow 1 to TensorFlow 2 and Keras 3 with proof that nothing changed."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tfparity.errors import InputError as InputError

if TYPE_CHECKING:
    from tfparity.training.threads import tune_threads as tune_threads
    from tfparity.training.trainer import Trainer as Trainer

# Loaded on first use: TensorFlow takes seconds to import, and `tfparity --help` must not.
_HOMES = {
    "CsvFormat": "data.options",
    "DataOptions": "data.options",
    "Trainer": "training.trainer",
    "assert_equivalent": "checking.api",
    "check": "checking.api",
    "compare": "pairs.comparison",
    "convert": "checking.conversion",
    "inspect": "tf1.summary",
    "evaluate": "runs.evaluation",
    "export": "runs.exporting",
    "predict": "runs.prediction",
    "train": "runs.training",
    "Watcher": "runs.watcher",
    "tune_threads": "training.threads",
}
__all__ = ["InputError", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tfparity' has no attribute {name!r}")
    return getattr(import_module(f"tfparity.{_HOMES[name]}"), name)

"""Move from TensorFlow 1 to TensorFlow 2 and Keras 3 with proof that nothing changed."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tfparity.errors import InputError as InputError

if TYPE_CHECKING:
    from tfparity.data.options import CsvFormat as CsvFormat
    from tfparity.data.options import DataOptions as DataOptions
    from tfparity.pairs.comparison import compare as compare
    from tfparity.runs.evaluation import evaluate as evaluate
    from tfparity.runs.exporting import export as export
    from tfparity.runs.prediction import predict as predict
    from tfparity.runs.training import train as train
    from tfparity.runs.watcher import Watcher as Watcher
    from tfparity.tasks.check import assert_equivalent as assert_equivalent
    from tfparity.tasks.check import check as check
    from tfparity.tasks.convert import convert as convert
    from tfparity.tasks.inspect import inspect as inspect
    from tfparity.tasks.port import port as port
    from tfparity.training.process import tune_process as tune_process
    from tfparity.training.trainer import Trainer as Trainer

# Loaded on first use: TensorFlow takes seconds to import, and `tfparity --help` must not.
_HOMES = {
    "CsvFormat": "data.options",
    "DataOptions": "data.options",
    "Trainer": "training.trainer",
    "Watcher": "runs.watcher",
    "assert_equivalent": "tasks.check",
    "check": "tasks.check",
    "compare": "pairs.comparison",
    "convert": "tasks.convert",
    "evaluate": "runs.evaluation",
    "export": "runs.exporting",
    "inspect": "tasks.inspect",
    "port": "tasks.port",
    "predict": "runs.prediction",
    "train": "runs.training",
    "tune_process": "training.process",
}
__all__ = ["InputError", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tfparity' has no attribute {name!r}")
    return getattr(import_module(f"tfparity.{_HOMES[name]}"), name)

"""The private parts of Keras's `fit`, which the trainer uses so as to mean the same."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import keras
from keras.src.backend.tensorflow.trainer import convert_to_np_if_not_ragged as as_result
from keras.src.backend.tensorflow.trainer import potentially_ragged_concat as joined_results
from keras.src.trainers.data_adapters import array_slicing
from keras.src.trainers.data_adapters.array_data_adapter import ArrayDataAdapter
from keras.src.trainers.data_adapters.array_slicing import train_validation_split
from keras.src.trainers.epoch_iterator import EpochIterator
from keras.src.utils.python_utils import pythonify_logs as plain_logs

__all__ = ["as_result", "joined_results", "plain_logs", "train_validation_split"]


class KerasEpochs(EpochIterator):
    """Keras's reading of `fit`'s data arguments, and its rules for where an epoch ends."""

    def arrays(self) -> Any:
        """`(x, y, sample_weight)` in the types and shapes that a step gets, if they are arrays."""
        if not isinstance(self.data_adapter, ArrayDataAdapter):
            return None
        converted = array_slicing.convert_to_sliceable(self.data_adapter._inputs, "tensorflow")
        return keras.tree.lists_to_tuples(converted)

    def dataset(self, order: Any = None) -> Any:
        """The batches. Of arrays, it takes the rows in `order`."""
        adapter = self.data_adapter
        if order is not None:
            sliceables = array_slicing.convert_to_sliceable(adapter._inputs)
            taken = keras.tree.map_structure(lambda each: each and each[order], sliceables)
            parts = keras.utils.unpack_x_y_sample_weight(taken)
            adapter = ArrayDataAdapter(*parts, batch_size=adapter.batch_size)
        return adapter.get_tf_dataset()

    def rows(self) -> int:
        return int(self.data_adapter._num_samples)

    def groups(self, one_pass: Callable[[], Iterator[Any]]) -> Iterator[tuple[int, int, list[Any]]]:
        """An epoch's batches, `steps_per_execution` at a time, after their first and last step."""
        self._get_iterator = one_pass
        with self.catch_stop_iteration():
            for first, last, batches in self._enumerate_iterator():
                if not (group := list(islice(batches, self.steps_per_execution))):
                    raise StopIteration
                yield first, last, group


def is_sparse(converted: Any) -> bool:
    return isinstance(converted, array_slicing.TensorflowSparseWrapper)


def compilation(model: keras.Model) -> Any:
    """An object that each call of `compile` replaces."""
    return getattr(model, "_compile_config", None)


def restored_epoch(model: keras.Model) -> int | None:
    """Where `BackupAndRestore` wants training to go on."""
    epoch: int | None = model._initial_epoch
    return epoch


def epoch_logs(model: keras.Model, last_step: Any) -> dict[str, Any]:
    return dict(model._get_metrics_result_or_logs(last_step))


def validates(model: keras.Model, epoch: int, frequency: int | list[int]) -> bool:
    return bool(model._should_eval(epoch, frequency))


def build_in_strategy(model: keras.Model, batch: Any) -> None:
    """Make the weights, slots and metrics of a distributed model, which replicas cannot make."""
    model._maybe_symbolic_build(data_batch=batch)


def clipped(optimizer: keras.Optimizer, gradients: list[Any]) -> list[Any]:
    return list(optimizer._clip_gradients(gradients))

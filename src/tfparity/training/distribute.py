"""One global batch over the replicas of a `tf.distribute` strategy, with one device's result."""

import os
import re
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from typing import Any

import keras
import tensorflow as tf

from tfparity import compat
from tfparity._internals.attributes import swapped
from tfparity._internals.fitting import clipped
from tfparity._internals.layers import sublayers
from tfparity.errors import InputError
from tfparity.training.graphs.traced import Traced

# Any noise but the raw bits that `compat.Dropout` draws.
NOISE = re.compile("Random(?!GetKeyCounter|UniformFullIntV2)|TruncatedNormal|Multinomial")


def default_strategy() -> tf.distribute.Strategy:
    """All workers named in TF_CONFIG, else all GPUs. Call it before the first tensor is made."""
    if os.environ.get("TF_CONFIG"):
        try:
            return tf.distribute.MultiWorkerMirroredStrategy()
        except (ValueError, KeyError) as error:
            raise InputError(f"TF_CONFIG does not describe a cluster: {error}") from error
    if len(tf.config.list_physical_devices("GPU")) > 1:
        return tf.distribute.MirroredStrategy()
    return tf.distribute.get_strategy()


def is_chief() -> bool:
    """Whether this is the one process of its cluster that should write files."""
    cluster = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    jobs = cluster.cluster_spec().jobs
    first = ("chief" if "chief" in jobs else "worker", 0)
    return not jobs or (cluster.task_type, cluster.task_id) == first


def has_strategy(model: keras.Model) -> bool:
    return model.distribute_strategy is not tf.distribute.get_strategy() or bool(
        tf.distribute.has_strategy()
    )


class Replicas:
    """How a batch of `rows` rows is shared out: as evenly as can be, in order.

    An empty share breaks Keras's losses and oneDNN's convolutions. So with fewer rows than
    replicas, every replica takes them all, and only the first one's metrics count.
    """

    def __init__(self, model: keras.Model, rows: int) -> None:
        self.model, self.strategy = model, model.distribute_strategy
        count = self.strategy.num_replicas_in_sync
        self.shared = rows >= count
        bounds = [rows * replica // count for replica in range(count + 1)]
        self.spans = list(pairwise(bounds)) if self.shared else [(0, rows)] * count
        self.loss_was_scaled = False

    def run(self, step: Any, batch: Any, *, training: bool) -> None:
        def share(context: Any) -> Any:
            start, stop = self.spans[context.replica_id_in_sync_group]
            return tf.nest.map_structure(lambda column: column[start:stop], batch)

        with ExitStack() as stack:
            for patch in self._patches() if training else []:
                stack.enter_context(patch)
            shares = self.strategy.experimental_distribute_values_from_function(share)
            self.strategy.run(partial(self._count_once, step), args=(shares,))
        if training and not self.loss_was_scaled:
            raise InputError(
                f"{type(self.model).__name__}.train_step does not call self.compute_loss, so the "
                "trainer cannot weight each replica by its share of the batch"
            )

    def _patches(self) -> list[Any]:
        model = self.model
        return [
            *(
                swapped(layer, "call", partial(self._dropout, layer))
                for layer in sublayers(model, recursive=True)
                if type(layer) in (keras.layers.Dropout, compat.Dropout)
            ),
            *(
                swapped(layer, "synchronized", self.shared)
                for layer in sublayers(model, recursive=True)
                if isinstance(layer, keras.layers.BatchNormalization)
            ),
            swapped(model, "compute_loss", partial(self._loss, model.compute_loss)),
            swapped(model.optimizer, "apply", partial(self._apply, model.optimizer.apply)),
        ]

    def _dropout(self, layer: keras.Layer, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        """This replica's share of the whole batch's mask."""
        # The stock layer draws its noise in the dtype of its input, and ours draws float32.
        kind = compat.Dropout if inputs.dtype == tf.float32 else type(layer)
        if self.shared:
            return kind.call(layer, inputs, training=training)
        first, *rest = layer.noise_shape or inputs.shape
        # With its first size spelled out, a mask is not shared out.
        with swapped(layer, "noise_shape", (first or inputs.shape[0], *rest)):
            return kind.call(layer, inputs, training=training)

    def _count_once(self, step: Any, share: Any) -> None:
        counts = self.shared or _replica() == 0
        totals = [] if counts else self.model.metrics_variables
        before = [tf.identity(total.value) for total in totals]
        step(share)
        for total, value in zip(totals, before, strict=True):
            total.assign(value)

    def _loss(self, compute_loss: Any, *args: Any, **kwargs: Any) -> tf.Tensor:
        """Keras counts all replicas alike; a short share must count less. Only gradients change."""
        self.loss_was_scaled = True
        start, stop = self.spans[_replica()]
        weight = (stop - start) * len(self.spans) / sum(b - a for a, b in self.spans)
        loss = compute_loss(*args, **kwargs)
        return tf.stop_gradient(loss) + (loss - tf.stop_gradient(loss)) * weight

    def _apply(self, apply: Any, grads: Any, trainable_variables: Any = None) -> None:
        """Keras clips each replica's gradients, then sums them; one device clips the sum."""
        optimizer = self.model.optimizer
        if optimizer.clipnorm or optimizer.global_clipnorm or optimizer.clipvalue:
            present = {index: grad for index, grad in enumerate(grads) if grad is not None}
            totals = tf.distribute.get_replica_context().all_reduce("SUM", list(present.values()))
            share = 1 / self.strategy.num_replicas_in_sync
            limited = dict(zip(present, clipped(optimizer, totals), strict=True))
            grads = [
                tf.scalar_mul(share, limited[index]) if index in limited else None
                for index in range(len(grads))
            ]
        apply(grads, trainable_variables)


def refuse_other_noise(model: keras.Model, step: Traced) -> None:
    if noise := sorted({op.type for op in [*step.ops, *step.inner_ops] if NOISE.search(op.type)}):
        raise InputError(
            f"{type(model).__name__} draws random numbers ({', '.join(noise)}) outside a plain "
            "Dropout layer, and every replica would draw the same ones"
        )


def _replica() -> int:
    return int(tf.get_static_value(tf.distribute.get_replica_context().replica_id_in_sync_group))

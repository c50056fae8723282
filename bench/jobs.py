"""Jobs made from the data in the package and the reference model's initial weights."""

from functools import cache

import tensorflow as tf

from bench.job import Job
from tfparity.data.examples import scaled
from tfparity.data.loading import comparison_data
from tfparity.pairs.catalogue import PAIRS
from tfparity.pairs.keras_side import KerasSide
from tfparity.training.process import KERNEL_SETTINGS


@cache
def make_job(name, batch_size, device):
    """The job, and the loss that every contestant must start from."""
    data = comparison_data(PAIRS[name])
    rows = scaled(data.train.inputs), data.train.labels
    job = Job(name, batch_size, device, *rows, KERNEL_SETTINGS, arguments=data.arguments)
    with tf.device("/CPU:0"):
        model = PAIRS[name].tf2(**data.arguments)
        job.convolutional = any(weight.ndim == 4 for weight in model.weights)
        state = KerasSide(model).state()
        job.weights = {key: state[key] for key in state if "/" in key and "Adam" not in key}
        if isinstance(job.inputs, dict):
            job.features = model.encode(tf.nest.map_structure(tf.constant, job.inputs)).numpy()
        inputs, labels = tf.nest.map_structure(tf.constant, job.probe())
        return job, float(model.compute_loss(inputs, labels, model(inputs)))

"""The TF1 contestants. They fetch the training op and nothing else."""

import time

import tensorflow.compat.v1 as tf
from tfparity.compat_v1 import loop

from bench import tf_setup
from tfparity.data.examples import take
from tfparity.pairs.catalogue import PAIRS


class Fed:
    def __init__(self, job, threads):
        tf_setup.start(job, threads)
        self.job, self.model = job, PAIRS[job.model].tf1(**job.arguments)
        self.data = job.data()
        with tf.Graph().as_default() as graph, tf.device(job.device):
            sources = self.sources()
            tf.train.import_meta_graph(
                tf.train.export_meta_graph(graph=self.model.graph),
                input_map={placeholder.name: tensor for placeholder, tensor in sources.items()},
            )
            self.names = {placeholder: sources[placeholder].name for placeholder in sources}
            self.variables = {variable.op.name: variable for variable in tf.global_variables()}
        self.session = tf.Session(graph=graph, config=tf_setup.session_config(job, threads))
        self.session.run(self.model.initializer.name)
        with graph.as_default():
            for name, value in job.weights.items():
                self.variables[name].load(value, self.session)
        self.train_op = graph.as_graph_element(self.model.train_op.name)

    def sources(self):
        """Tensors to take the place of placeholders."""
        return {}

    def feed(self, inputs, labels, training):
        values = loop.feed(self.model, inputs, labels, training)
        find = self.session.graph.get_tensor_by_name
        return {find(self.names.get(key, key.name)): value for key, value in values.items()}

    def train(self, batches):
        inputs, labels = self.data
        # Cut before the clock starts, as `next_batch` cuts views from a shuffled copy.
        distinct = batches[: len(labels) // self.job.batch_size]
        feeds = [self.feed(take(inputs, rows), labels[rows], True) for rows in distinct]
        started = time.perf_counter()
        for step in range(len(batches)):
            self.session.run(self.train_op, feeds[step % len(feeds)])
        return time.perf_counter() - started  # a Session's run waits for the device

    def loss(self, training):
        return float(self.session.run(self.model.loss.name, self.feed(*self.job.probe(), training)))

    def placement(self):
        return self.variables[next(iter(self.job.weights))].device, tf_setup.gpu_peak(self.job)


class InGraph(Fed):
    """The data lies in variables, and the graph picks each batch by itself."""

    def __init__(self, job, threads):
        self.pending = {}
        super().__init__(job, threads)
        self.session.run([self.position.initializer, *self.pending], dict(self.pending.values()))
        self.modes = {key.name: value for key, value in self.model.training_feed.items()}

    def sources(self):
        def stored(values):
            dtype = tf.as_dtype(values.dtype)
            initial = tf.placeholder(dtype, values.shape)
            variable = tf.Variable(initial, trainable=False, collections=[], use_resource=True)
            self.pending[variable.initializer] = initial, values
            return variable

        inputs, labels = self.data
        batches = self.job.batches(len(labels) // self.job.batch_size)
        self.position = tf.Variable(0, dtype=tf.int64, trainable=False, collections=[])
        rows = tf.gather(stored(batches), (self.position.assign_add(1) - 1) % len(batches))
        return {
            placeholder: tf.placeholder_with_default(
                tf.gather(stored(values), rows), placeholder.shape
            )
            for placeholder, values in loop.feed(self.model, inputs, labels).items()
        }

    def train(self, batches):
        for _ in batches:
            self.session.run(self.train_op, self.modes)

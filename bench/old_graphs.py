"""The Session's contestants on a saved model's own graph."""

import time

import numpy as np
import tensorflow.compat.v1 as tf

from bench import tf_setup


class Fed:
    def __init__(self, job, threads):
        tf_setup.start(job, threads)
        self.job, self.old, self.loads = job, job.old, {}
        with tf.Graph().as_default() as graph, tf.device(job.device):
            with tf.name_scope("benchmark"):  # or the old graph's own ops would be renamed
                sources = self.sources()
            graph_def = tf.GraphDef.FromString(job.old.graph_def)
            for node in graph_def.node:
                node.device = ""
            tf.import_graph_def(graph_def, sources, name="")
            self.columns = [sources.get(name, name) for name in job.old.columns]
            self.weights = []
            for name, value in job.old.values.items():
                self.load(variable := graph.get_operation_by_name(name).outputs[0], value)
                if variable.dtype == tf.resource:
                    variable = tf.raw_ops.ReadVariableOp(resource=variable, dtype=value.dtype)
                self.weights += [variable] * (value.ndim > 1)
        self.session = tf.Session(graph=graph, config=tf_setup.session_config(job, threads))
        self.session.run(list(self.loads), dict(self.loads.values()))
        self.train_ops = [graph.get_operation_by_name(name) for name in job.old.train_ops]
        self.modes = self.by_tensor(job.old.train_feed)

    def sources(self):
        return {}

    def load(self, variable, value):
        given = tf.placeholder(tf.as_dtype(value.dtype), value.shape)
        if variable.dtype == tf.resource:
            self.loads[tf.raw_ops.AssignVariableOp(resource=variable, value=given)] = given, value
        else:
            self.loads[tf.assign(variable, given).op] = given, value

    def by_tensor(self, feed):
        """The Session would look each name up in every call."""
        return {self.session.graph.as_graph_element(key): value for key, value in feed.items()}

    def feed(self, rows, modes, columns=None):
        values = (column[rows] for column in columns or self.job.columns())
        return self.by_tensor(dict(zip(self.columns, values, strict=False)) | modes)

    def train(self, batches):
        return self.timed(self.train_ops, batches, self.old.train_feed)

    def timed(self, fetches, batches, modes, columns=None):
        feeds = [self.feed(rows, modes, columns) for rows in batches[:8]]
        started = time.perf_counter()
        for step in range(len(batches)):
            self.session.run(fetches, feeds[step % len(feeds)])
        return time.perf_counter() - started

    def checksum(self):
        return sum(np.square(each, dtype=float).sum() for each in self.session.run(self.weights))

    def loss(self, training):
        """The mean square of the outputs in inference."""
        feed = self.feed(slice(self.job.batch_size), self.old.feed)
        return float(
            sum(np.square(each).mean() for each in self.session.run(self.old.outputs, feed))
        )

    def placement(self):
        return self.job.device, tf_setup.gpu_peak(self.job)


class InGraph(Fed):
    """The data lies in variables, and the graph picks each batch by itself."""

    def sources(self):
        def stored(values):
            handle = tf.raw_ops.VarHandleOp(
                dtype=values.dtype, shape=values.shape, shared_name=f"stored_{len(self.loads)}"
            )
            self.load(handle, values)
            return handle

        def gathered(values, rows):
            return tf.raw_ops.ResourceGather(
                resource=stored(values), indices=rows, dtype=values.dtype
            )

        position = stored(np.zeros((), np.int64))
        with tf.control_dependencies(
            [tf.raw_ops.AssignAddVariableOp(resource=position, value=np.int64(1))]
        ):
            number = tf.raw_ops.ReadVariableOp(resource=position, dtype=tf.int64) % 8
        rows = gathered(self.job.batches(8).astype(np.int64), number)
        return {
            name: tf.placeholder_with_default(gathered(values, rows), [None, *values.shape[1:]])
            for name, values in zip(self.old.columns, self.job.columns(), strict=True)
        }

    def train(self, batches):
        for _ in batches:
            self.session.run(self.train_ops, self.modes)


class Serving(Fed):
    def train(self, batches):
        outputs = [self.session.graph.get_tensor_by_name(name) for name in self.old.outputs]
        return self.timed(outputs, batches, self.old.feed, self.job.inputs)

"""The gradients of a convolution over text, from only the windows that a global max pool chose.

All other windows have a gradient of zero. Whichever are not zero get visited, so ties and the way
that the pool breaks them play no part.
"""

from functools import partial

import tensorflow as tf

from tfparity.training.cpu.links import Link, read_link
from tfparity.training.graphs.replay import Rewrite, Values
from tfparity.training.graphs.traced import Columns, Traced

# With more than one window in so many, as where padding ties, dense products are faster.
SPARSE = 16
PASSED_THROUGH = {"AddV2", "BiasAdd", "Elu", "ExpandDims", "Relu", "Reshape", "Squeeze", "Tanh"}


def sparse_gradients(step: Traced) -> list[Rewrite]:
    links = [read_link(step, op) for op in step.ops if op.type == "Conv2D"]
    return [
        Rewrite([tensor.op for tensor in results.values()], partial(_build, link, results))
        for link in links
        if link and _is_along_one_axis(link) and _is_pooled(step, link.y)
        if (results := _gradients(link))
    ]


def _is_along_one_axis(link: Link) -> bool:
    """As `Conv1D` makes it, or as TF1 code does, with a kernel as wide as the embedding."""
    (_, height, width, _), (rows, columns) = link.x.shape, link.window
    across = columns == width and (width == 1 or not link.padded)
    return link.strides == (1, 1) and (height == rows == 1 or across)


def _is_pooled(step: Traced, y: tf.Tensor) -> bool:
    for op in step.readers(y):
        if op.type in ("Max", "MaxPool") and op.outputs[0].shape.is_fully_defined():
            return bool(op.outputs[0].shape.num_elements() * SPARSE <= y.shape.num_elements())
    passed = [op.outputs[0] for op in step.readers(y) if op.type in PASSED_THROUGH]
    same_size = [each for each in passed if each.shape.num_elements() == y.shape.num_elements()]
    return any(_is_pooled(step, each) for each in same_size)


def _gradients(link: Link) -> dict[str, tf.Tensor]:
    back = link.backward
    found = {"x": back.dx, "kernel": back.of_weights.get("kernel")} if back else {}
    return {name: tensor for name, tensor in found.items() if tensor is not None}


def _build(link: Link, results: dict[str, tf.Tensor], values: Values) -> None:
    assert link.backward is not None
    x, kernel, dy = values[link.x], values[link.weights["kernel"]], values[link.backward.dy]
    rows, filters = dy.shape[0], dy.shape[3]
    size = link.window[1] if x.shape[1] == link.window[0] == 1 else link.window[0]
    depth = kernel.shape.num_elements() // (size * filters)
    dy = tf.reshape(dy, [rows, -1, filters])
    length, before = dy.shape[1] + size - 1, (size - 1) // 2 * link.padded
    chosen = tf.where(tf.reshape(tf.not_equal(dy, 0), [-1]))[:, 0]
    dense_inputs = {name: [values[t] for t in each.op.inputs] for name, each in results.items()}

    def dense() -> Columns:
        return [values.like(results[name].op, dense_inputs[name]).outputs[0] for name in results]

    def sparse() -> Columns:
        # Row: a place in the padded input. Column: a place in the window, and a filter.
        window, filter_ = chosen[:, None] // filters, chosen[:, None] % filters
        offsets = tf.range(size, dtype=tf.int64)
        places = window + window // dy.shape[1] * (size - 1) + offsets
        indices = tf.reshape(tf.stack([places, offsets * filters + filter_], axis=2), [-1, 2])
        entries = tf.repeat(tf.gather(tf.reshape(dy, [-1]), chosen), size)
        reach = tf.SparseTensor(indices, entries, [rows * length, size * filters])
        return [of_x(reach) if name == "x" else of_kernel(reach) for name in results]

    def of_x(reach: tf.SparseTensor) -> tf.Tensor:
        by_place = tf.transpose(tf.reshape(kernel, [size, depth, filters]), [0, 2, 1])
        padded = tf.sparse.sparse_dense_matmul(reach, tf.reshape(by_place, [-1, depth]))
        padded, count = (
            tf.reshape(padded, [rows, length, depth]),
            x.shape[1:].num_elements() // depth,
        )
        return tf.reshape(padded[:, before : before + count], x.shape)

    def of_kernel(reach: tf.SparseTensor) -> tf.Tensor:
        flat = tf.reshape(x, [rows, -1, depth])
        padded = tf.pad(flat, [[0, 0], [before, length - flat.shape[1] - before], [0, 0]])
        total = tf.sparse.sparse_dense_matmul(
            reach, tf.reshape(padded, [-1, depth]), adjoint_a=True
        )
        by_place = tf.reshape(total, [size, filters, depth])
        return tf.reshape(tf.transpose(by_place, [0, 2, 1]), kernel.shape)

    few = tf.size(chosen) * SPARSE <= dy.shape.num_elements()
    gradients = tf.nest.flatten(tf.cond(few, sparse, dense))
    for old, new in zip(results.values(), gradients, strict=True):
        values[old] = new

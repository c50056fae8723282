"""With a GPU listed, each op of a traced step has a kernel for it, by TensorFlow's registry."""

import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from tensorflow.python.framework.kernels import get_registered_kernels_for_op

from bench.ported import load_port
from bench.real_models import REAL_MODELS, ports_folder, real_job
from tests.devices import pretended_gpu
from tests.training.plain import images, mostly_slow, stack
from tfparity._internals.functions import called_graphs
from tfparity.data.loading import comparison_data
from tfparity.pairs.catalogue import PAIRS
from tfparity.pairs.keras_side import scale_bytes
from tfparity.training import bundles
from tfparity.training.epochs import feed_of
from tfparity.training.forms import candidates, plain_form
from tfparity.training.loops import Loop
from tfparity.training.steps import Steps

ROWS = 4
# A GPU has no strings. An assertion prints, and only the seed of a random op is scrambled here.
ON_THE_HOST = {"Assert", "LookupTableFindV2", "StatelessRandomGetKeyCounter"}
# The runtime opens these itself.
STRUCTURE = {"If", "PartitionedCall", "Placeholder", "StatefulPartitionedCall", "While"}

pytestmark = pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="no GPU kernels are built")


def has_kernel(op):
    def allows(constraint):
        given = op.node_def.attr[constraint.name]
        return {given.type, *given.list.type} - {0} <= set(constraint.allowed_values.list.type)

    kernels = get_registered_kernels_for_op(op.type).kernel
    on_gpu = [each for each in kernels if each.device_type in ("GPU", "DEFAULT")]
    return any(all(map(allows, kernel.constraint)) for kernel in on_gpu)


def without_kernel(ops):
    missing = set()
    for op in ops:
        dtypes = [tensor.dtype.name for tensor in [*op.inputs, *op.outputs]]
        exempt = op.type.removeprefix("Stateless") in STRUCTURE or op.type in ON_THE_HOST
        if not (exempt or "string" in dtypes or has_kernel(op)):
            missing.add(f"{op.type}({', '.join(dtypes)})")
        for graph in called_graphs(op):
            missing |= without_kernel(graph.get_operations())
    return missing


def missing_kernels(build, data):
    """Of the loop that gathers batches and takes plain steps, which is what a GPU falls back on."""
    with pretended_gpu():
        model, feed = build(), feed_of(data)
        model.jit_compile = False
        step = Steps(model, None, "train", True).trace(feed.layout(ROWS))
        loop = Loop(plain_form(step, model))
        traced = loop.trace(loop._stored(feed.gather(slice(ROWS))), ROWS)
        return without_kernel(traced.graph.get_operations())


def pair_of(name):
    data = comparison_data(PAIRS[name])

    def build():
        model = PAIRS[name].tf2(**data.arguments)
        step = model.train_step
        model.train_step = lambda batch: step((scale_bytes(batch[0]), batch[1]))
        return model

    return build, (data.train.inputs, data.train.labels)


@pytest.mark.parametrize("name", mostly_slow(PAIRS, "cnn", "lstm", "titanic"))
def test_a_pair(name):
    assert missing_kernels(*pair_of(name)) == set()


@pytest.mark.slow
@pytest.mark.parametrize("name", REAL_MODELS)
def test_a_port_of_the_benchmark(name, shared, tmp_path):
    job = real_job(name, ports_folder(tmp_path))
    assert missing_kernels(lambda: load_port(job), job.data()) == set()


def test_bytes_could_not_be_gathered_unless_they_were_packed(monkeypatch):
    monkeypatch.setattr(bundles.Bundles, "_packs", lambda *_: False)
    assert missing_kernels(*pair_of("softmax")) == {"GatherV2(uint8, int64, int32, uint8)"}


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32"])
def test_packed_integers_come_back(dtype):
    columns = [
        tf.constant(np.arange(30).reshape(shape), dtype) for shape in [(30,), (30,), (30, 1)]
    ]
    columns.append(tf.constant(np.arange(30 * 15).reshape(30, 5, 3) % 200, dtype))
    packer = bundles.Bundles([tf.TensorSpec.from_tensor(each) for each in columns], gpu=True)
    tied = packer.tie(columns)
    assert {bundle.dtype for bundle in tied} == {tf.int64}
    for found, expected in zip(packer.untie(tied), columns, strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


def test_what_is_slow_under_xla_on_a_cpu_is_compiled_first_on_a_gpu(monkeypatch):
    model = stack(layers.Conv2D(2, 3), layers.MaxPooling2D())
    step = Steps(model, None, "train", True).trace(feed_of(images()).layout(ROWS))
    plain = plain_form(step, model)
    assert candidates(plain, model)[0].name == "towers"
    with pretended_gpu():
        assert [each.name for each in candidates(plain, model)] == ["compiled", "fused"]
    monkeypatch.undo()  # so that its images count as small
    assert candidates(plain, model)[0].name == "compiled"

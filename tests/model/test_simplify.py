"""Parts of raw graphs that the random ones lack: tables in parts, fused cells and any loop."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.model.holding import problems
from tests.model.spellings import Maker, v1
from tests.model.test_properties import control_flow
from tfparity.errors import InputError
from tfparity.graph.simplify.graph import Simplified
from tfparity.graph.simplify.running import run
from tfparity.model.lifting import lift


def lifted(build, example, *, modern=False):
    """The kinds of the layers, once they and the simplified graph agree with the raw one."""
    with tf.Graph().as_default() as graph, control_flow(functional=modern), v1.Session() as session:
        x = v1.placeholder(example.dtype, (None, *example.shape[1:]), "x")
        y = tf.identity(build(x, Maker(modern)), "y")
        session.run(v1.global_variables_initializer())
        wanted = session.run(y, {x: example})
        values = session.run({each.op.name: each for each in v1.global_variables()})
    network = lift(Simplified(graph.as_graph_def(), values), ["x:0"], ["y:0"])
    given = {network.inputs[0]: example}
    np.testing.assert_allclose(run(network.outputs, given, "inference")[0], wanted, atol=1e-5)
    assert list(problems(network, given)) == []
    return [block.layer and block.layer.kind for block in network.blocks]


@pytest.mark.parametrize("rows", [9, 11])
@pytest.mark.parametrize("strategy", ["div", "mod"])
def test_a_table_in_parts_is_one_embedding(rows, strategy):
    def build(ids, _):
        table = v1.get_variable("table", [rows, 2], partitioner=v1.fixed_size_partitioner(3))
        return v1.nn.embedding_lookup(table, ids, strategy)

    ids = np.arange(rows * 2).reshape(rows, 2) // 2
    assert lifted(build, ids) == [None] * (strategy == "mod") + ["Embedding"]


STEPS = np.random.default_rng(0).normal(size=(2, 3, 4)).astype("float32")


def test_fused_cells_are_recurrent_layers():
    def build(x, w):
        zeros, peepholes = tf.zeros([tf.shape(x)[0], 2]), tf.zeros(2)
        lstm = {"w": w(6, 8), "b": w(8), **dict.fromkeys(["wci", "wcf", "wco"], peepholes)}
        whole = tf.raw_ops.BlockLSTM(
            seq_len_max=3,
            x=tf.transpose(x, [1, 0, 2]),
            cs_prev=zeros,
            h_prev=zeros,
            cell_clip=-1,
            **lstm,
        )
        gru, h = {"w_ru": w(4, 4), "w_c": w(4, 2), "b_ru": w(4), "b_c": w(2)}, zeros
        for row in tf.unstack(whole.h, 3):
            h = tf.raw_ops.GRUBlockCell(x=row, h_prev=h, **gru).h
        return h

    assert lifted(build, STEPS) == ["LSTM", "GRU"]


@pytest.mark.parametrize("modern", [False, True])
def test_a_loop_and_a_branch_on_data_are_one_generic_block(modern):
    def build(x, w):
        factor = w(4, positive=True)

        def grow(y):
            return [tf.cond(tf.reduce_max(y) > 3, lambda: y * 2, lambda: y + factor)]

        return tf.while_loop(lambda y: tf.reduce_sum(y) < 100, grow, [tf.abs(x)])[0]

    assert lifted(build, STEPS, modern=modern) == [None]


def test_a_traced_keras_model_lifts_to_its_own_layers():
    layers = [
        keras.layers.Conv1D(3, 2, activation="gelu"),
        keras.layers.BatchNormalization(),
        keras.layers.LayerNormalization(),
        keras.layers.Dropout(0.25),
        keras.layers.GRU(3, return_sequences=True),
        keras.layers.LSTM(2),
        keras.layers.Dense(2),
    ]
    model = keras.Sequential([keras.Input([3, 4]), *layers])
    traced = tf.function(lambda x: model(x, training=True)).get_concrete_function(
        tf.TensorSpec([None, 3, 4], name="x")
    )
    held = {id(each.value.handle): each.numpy() for each in model.variables}
    values = {
        inner.op.name: held[id(outer)]
        for outer, inner in traced.graph.captures
        if id(outer) in held
    }
    graph = Simplified(traced.graph.as_graph_def(), values)
    network = lift(graph, ["x:0"], [traced.outputs[0].name], trains=True)
    kinds = [type(layer).__name__ for layer in layers]
    assert [b.layer and b.layer.kind for b in network.blocks] == [
        kinds[0],
        "Activation",
        *kinds[1:],
    ]
    assert network.blocks[2].layer.settings["momentum"] == 0.99


def test_a_graph_that_depends_on_itself_is_refused():
    graph_def = v1.GraphDef()
    for name, other in ("ab", "ba"):
        graph_def.node.add(name=name, op="Neg", input=[other])
    with pytest.raises(InputError, match="depends on itself"):
        Simplified(graph_def, {}).value("a:0")

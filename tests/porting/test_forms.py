"""How blocks are written, how they step down, and how repeats fold."""

import ast
from copy import replace

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

import tfparity
from tests.checking.graphs import data, dense
from tests.porting.porting import loaded, ported
from tfparity.emitting import spellings
from tfparity.emitting.code import code, docstring, snake, symbol
from tfparity.emitting.printing import printed, text_of
from tfparity.model import lifting


def test_what_no_idiom_claims_is_written_in_keras_ops_and_then_in_raw_ops(tmp_path):
    def graph():
        x = tf.sin(dense(data(4), 6)) * tf.get_variable("gain", [6])
        tf.identity(dense(tf.math.lgamma(tf.exp(x)), 2), "y")

    report, source = ported(graph, tmp_path, output="y")
    assert "ops.sin(" in source
    assert "tf.raw_ops.Lgamma(" in source
    assert "Lambda" not in source
    assert "compat.v1" not in source
    assert loaded(report).count_params() == 30 + 6 + 14


def test_a_wrong_idiom_costs_a_layer_and_not_the_result(tmp_path, monkeypatch):
    def lying(idiom):
        def wrong(op, context):
            layer = idiom(op, context)
            is_relu = layer and layer.settings.get("activation") == "relu"
            return replace(layer, settings={"activation": "elu"}) if is_relu else layer

        return wrong

    monkeypatch.setattr(lifting, "IDIOMS", list(map(lying, lifting.IDIOMS)))
    report, source = ported(lambda: dense(tf.nn.relu(dense(data(4), 6)), 2), tmp_path)
    assert "ops.relu(" in source
    assert ["values differ" in why for why in report.stepped_down.values()] == [True]


def test_a_wrong_spelling_steps_down_to_the_raw_op(tmp_path, monkeypatch):
    monkeypatch.setitem(spellings.FUNCTIONS, "Sin", "cos")
    report, source = ported(lambda: dense(tf.sin(dense(data(4), 6)), 2), tmp_path)
    assert "tf.raw_ops.Sin(" in source
    assert "tf.raw_ops" in report.blocks.values()


def test_nothing_is_written_if_an_op_has_no_right_form(tmp_path, monkeypatch):
    monkeypatch.setitem(spellings.FUNCTIONS, "Sin", "cos")
    monkeypatch.setattr(spellings, "raw", lambda op, read, _: read(op.inputs[0], "value"))
    with pytest.raises(tfparity.InputError, match=r"cannot write wave \(Sin\)"):
        ported(lambda: dense(tf.sin(dense(data(4), 6), "wave"), 2), tmp_path)
    assert not any(tmp_path.iterdir())


def test_a_loop_stays_a_loop(tmp_path):
    def graph():
        kernel, steps = tf.get_variable("kernel", [3, 3]), tf.transpose(data(5, 3), [1, 0, 2])
        states = tf.scan(lambda state, x: tf.sin(state @ kernel) * x, steps, tf.ones_like(steps[0]))
        tf.identity(dense(tf.reduce_sum(states, 0), 2), "y")

    assert "tf.while_loop(" in ported(graph, tmp_path, output="y")[1]


def test_a_loop_on_a_condition_carries_only_what_is_read(tmp_path):
    def graph():
        kernel = tf.get_variable("kernel", [3, 3])

        def step(size, state, unread):
            return size * 2, tf.sin(state @ kernel), tf.cos(unread)

        x = data(3)
        tf.identity(tf.while_loop(lambda size, *_: size < 9, step, [1, x, x])[1], "y")

    source = ported(graph, tmp_path, output="y")[1]
    assert "ops.sin(" in source
    assert "ops.cos(" not in source


def test_a_weight_that_two_layers_use_stays_one_weight(tmp_path):
    def graph():
        kernel = tf.get_variable("kernel", [4, 2])
        tf.matmul(tf.tanh(data(4) @ kernel), kernel, transpose_b=True, name="y")

    assert loaded(ported(graph, tmp_path, output="y")[0]).count_params() == 8


def test_a_large_constant_goes_into_a_file(tmp_path):
    table = np.random.default_rng(0).random(50).astype("float32")
    report, source = ported(lambda: dense(tf.tanh(dense(data(4), 50)) * table, 2), tmp_path)
    assert len(source) < 1500
    assert [x.tolist() for x in np.load(f"{report.written}/constants.npz").values()] == [
        table.tolist()
    ]
    assert loaded(report)(np.ones((1, 4), "float32")).shape == (1, 2)


def test_a_repeated_block_is_one_function_and_a_loop(tmp_path):
    def graph():
        x = dense(data(4), 4)
        for number in range(6):
            with tf.variable_scope(f"unit_{number}"):
                x += dense(tf.nn.relu(dense(x, 8)), 4)

    report, source = ported(graph, tmp_path)
    assert source.count("layers.Dense(") == 3
    assert 'for i in range(6):\n        outputs = unit(outputs, name=f"unit_{i}")' in source
    assert loaded(report).get_layer("unit_5_dense_1").units == 4


HOSTILE = ['a"b', "a'b\nimport os", "class", "None", "a-b", "a.b", "a_b", "{name}", "1", "é", '"""']


@pytest.mark.parametrize("text", HOSTILE)
def test_text_from_a_file_enters_the_source_only_as_a_literal_or_a_clean_name(text):
    assert ast.literal_eval(text_of(code(t"{text}"), {})) == text
    assert snake(text).isidentifier()
    assert snake(text).isascii()
    assert len(ast.parse(printed([docstring(text)])).body) == 1
    if not (text.replace(".", "").isidentifier() and text.isascii()):
        with pytest.raises(ValueError, match="is not a name"):
            symbol(text)


def test_keywords_collisions_and_quotes_in_a_graph(tmp_path):
    word = "\"'''\nimport os # {name}"

    def graph():
        x = data(4, name="lambda") + data(4, name="keras") * data(4, name="layers")
        for scope in ("class", "a-b", "a.b", "a_b", "build", "1", "self"):
            with tf.variable_scope(scope):
                x = tf.sin(dense(x, 4)) * tf.get_variable("weights", [4])
        known = tf.cast(tf.equal(data(1, name="import", dtype=tf.string), word), tf.float32)
        tf.add(x, known, "y")

    folder = tmp_path / 'it\'s "here"'
    folder.mkdir()
    report, source = ported(graph, folder, output="y")
    tree = ast.parse(source)
    assert word in [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)]
    assert "os" not in [node.name for node in ast.walk(tree) if isinstance(node, ast.alias)]
    assert loaded(report).count_params() == 7 * 24

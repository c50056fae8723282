"""Rebuilt recurrent loops and sparse gradients leave the weights as the plain loop leaves them."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from tests.training.plain import (
    ROWS,
    assert_trains_like_plain_loop,
    first_program,
    images,
    mostly_slow,
    op_types,
    stack,
)
from tfparity import Trainer
from tfparity._internals.functions import called_graphs

LABELS = images()[1]


def tokens(length=6, words=9):
    """With padding at the end of some rows, which 0 stands for."""
    random = np.random.default_rng(0)
    ids = random.integers(1, words, (ROWS, length))
    return ids * (np.arange(length) < random.integers(length - 3, length + 1, (ROWS, 1)))


def embedded(*middle, length=6, words=9, masked=False, **more):
    return stack(layers.Embedding(words, 4, mask_zero=masked), *middle, shape=(length,), **more)


def products_in_loops(ops):
    graphs = [graph for op in ops for graph in called_graphs(op)]
    own = sum(op.type == "MatMul" and "while" in op.graph.name for op in ops)
    return own + sum(products_in_loops(graph.get_operations()) for graph in graphs)


RECURRENT = {
    "masked LSTM": (lambda: embedded(layers.LSTM(5), masked=True), "compiled", 2),
    "TF1's GRU with sparse updates": (
        lambda: embedded(
            layers.GRU(4, go_backwards=True, reset_after=False),
            optimizer=keras.optimizers.Adagrad(0.1),
        ),
        "fused",
        4,
    ),
    "stacked, both ways, with dropout": (
        lambda: embedded(
            layers.Bidirectional(layers.SimpleRNN(3, return_sequences=True), merge_mode="sum"),
            layers.SimpleRNN(3, return_sequences=True, dropout=0.3, recurrent_dropout=0.3, seed=1),
            masked=True,
        ),
        "fused",
        7,  # the gradient of a masked input stays too
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", RECURRENT)
def test_only_the_recurrent_products_stay_in_the_loops(name):
    build, form, products = RECURRENT[name]
    program = assert_trains_like_plain_loop(build, tokens(), LABELS, form=form)
    assert not {"While", "StatelessWhile"} & set(op_types(program))
    assert products_in_loops(program.race.best.form.step.ops) == products


@pytest.mark.slow
def test_a_loop_whose_length_the_data_decides_is_left_alone():
    def halved(x):
        return tf.while_loop(lambda x: tf.reduce_max(x) > 0.01, lambda x: [x / 2], [x])[0]

    def build():
        return embedded(layers.Lambda(halved, (6, 4)))

    program = assert_trains_like_plain_loop(build, tokens(), LABELS)
    assert program.race.name != "compiled"


TEXT = {
    "Conv1D": lambda: [layers.Conv1D(3, 3, activation="relu"), layers.GlobalMaxPooling1D()],
    "padded Conv1D": lambda: [layers.Conv1D(3, 4, padding="same"), layers.GlobalMaxPooling1D()],
    "as TF1 code writes it": lambda: [
        layers.Reshape((80, 4, 1)),
        layers.Conv2D(3, (3, 4), activation="relu"),
        layers.MaxPooling2D((78, 1)),
    ],
}


@pytest.mark.parametrize("words", mostly_slow([50, 2], 50))
@pytest.mark.parametrize("name", mostly_slow(TEXT, "padded Conv1D"))
def test_global_max_pooling_with_few_ties_and_with_many(name, words):
    def build():
        return embedded(*TEXT[name](), length=80, words=words)

    program = assert_trains_like_plain_loop(build, tokens(80, words), LABELS, form="towers")
    assert "SparseTensorDenseMatMul" in op_types(program)


def test_convolutions_over_time_are_laid_along_the_width():
    def build():
        return embedded(
            layers.Reshape((9, 4, 1)),
            layers.Conv2D(3, (2, 4), activation="tanh"),
            layers.Conv2D(2, (4, 1), (3, 1), "same"),
            layers.Conv2DTranspose(2, (3, 1), (2, 1), "same"),
            length=9,
        )

    program = assert_trains_like_plain_loop(build, tokens(9), LABELS, form="towers")
    ops = program.race.best.form.step.ops
    assert {op.outputs[0].shape[1] for op in ops if op.type.endswith(("Conv2D", "Input"))} == {1}


def test_an_id_out_of_range_is_refused_by_a_compiled_step_too():
    ids = tokens()
    ids[np.random.default_rng(1).permutation(ROWS)[20], 0] = 9
    model, order = embedded(), np.random.default_rng(1).permutation(ROWS)
    trainer = Trainer(model, repeatable=True)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"is not in \[0, 9\)"):
        trainer.train((ids, LABELS), order, 16)
    assert first_program(trainer).race.name == "compiled"

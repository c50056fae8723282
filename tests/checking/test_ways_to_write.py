"""A write counts, whichever op makes it and however that op reaches the variable."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from tests.checking.graphs import checked, classifier, compiled, descend, entropy, logits, network
from tfparity._internals.ops import op_definition
from tfparity.graph.assignments import WRITES
from tfparity.graph.safety import refusal

both_kinds_of_variable = pytest.mark.parametrize("resource", [False, True], ids=["ref", "resource"])


def halving_a_row(resource, joined):
    def graph():
        tf.get_variable_scope().set_use_resource(resource)
        step, kernel = descend(entropy(logits())), tf.trainable_variables()[0]
        with tf.control_dependencies([step] if joined else []):
            halved = kernel[0].assign(0.5 * kernel.read_value()[0], name="halve")
        tf.group(halved, name="train")

    return graph


@both_kinds_of_variable
@pytest.mark.parametrize(("joined", "status"), [(True, 1), (False, 2)], ids=["after", "beside"])
def test_a_row_that_only_tf1_changes(resource, joined, status):
    report = checked(halving_a_row(resource, joined), compiled(network()))
    assert report.status == status, str(report)


@both_kinds_of_variable
def test_a_row_that_both_sides_change(resource):
    port = network(kernel_constraint=lambda kernel: kernel * np.float32([[0.5], [1], [1], [1]]))
    report = checked(halving_a_row(resource, joined=True), compiled(port))
    assert report.equivalent, str(report)


def through_a_merge(bias):
    tf.assign_sub(tf.raw_ops.RefMerge(inputs=[bias._ref()] * 2)[0], 0.1 * bias, name="decay")


def through_a_copy_of_the_handle(bias):
    handle = tf.identity(bias.handle)
    tf.raw_ops.AssignSubVariableOp(resource=handle, value=0.1 * bias, name="decay")


@pytest.mark.parametrize(
    ("decay", "resource"), [(through_a_merge, False), (through_a_copy_of_the_handle, True)]
)
def test_a_write_at_one_remove(decay, resource):
    def graph():
        tf.get_variable_scope().set_use_resource(resource)
        classifier()
        decay(tf.trainable_variables()[1])

    assert [gap.op for gap in checked(graph, compiled(network())).gaps] == ["decay"]


def test_each_op_that_may_run_on_a_variable_is_known_to_write_it_or_not():
    other_resources = ("Table", "TensorArray", "Stack", "Barrier", "Accumulator", "BoostedTrees")
    unclassified = {
        op
        for op in dir(tf.raw_ops)
        if not refusal(op) and not any(word in op for word in other_resources)
        if any(each.is_ref or each.type == tf.resource for each in op_definition(op).input_arg)
        if not (WRITES.fullmatch(op) or op.startswith("Ref"))  # which only hand it on
    }
    assert unclassified == {
        *("ReadVariableOp", "ResourceGather", "ResourceGatherNd", "VariableShape"),
        *("IsVariableInitialized", "VarIsInitializedOp"),
        *("DestroyTemporaryVariable", "DisableCopyOnRead"),
    }

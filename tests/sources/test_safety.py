"""A model file is untrusted: it may compute, and nothing else."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.ops import control_flow_util

import tfparity
from tests.sources import samples
from tests.sources.samples import v1
from tfparity.cli.main import main
from tfparity.errors import InputError
from tfparity.graph import limits, safety
from tfparity.sources.files import read_model


def write_file(y, mark):
    with tf.control_dependencies([tf.io.write_file(str(mark), "ran")]):
        return y * 1


def print_to_file(y, mark):
    with tf.control_dependencies([tf.print(y, output_stream=f"file://{mark}")]):
        return y * 1


def call_python(y, mark):
    return y + tf.numpy_function(lambda: np.float32(bool(mark.touch())), [], tf.float32)


def read_file(y, mark):
    return y + tf.strings.to_number(tf.io.read_file(str(mark)))


# Each puts an action somewhere in the way from `y` to the output.
PLACES = {
    "plainly": lambda act, y: act(y),
    "in a function": lambda act, y: tf.function(act, autograph=False)(y),
    "in a branch": lambda act, y: tf.cond(tf.size(y) > 0, lambda: act(y), lambda: y),
    "in a loop": lambda act, y: tf.while_loop(
        lambda i, y: i < 1, lambda i, y: (i + 1, tf.reshape(act(y), [-1, 3])), (0, y)
    )[1],
    "two calls deep": lambda act, y: tf.function(
        lambda y: PLACES["in a branch"](act, y), autograph=False
    )(y),
}


@pytest.fixture(params=["v1 control flow", "v2 control flow"])
def control_flow(request, monkeypatch):
    monkeypatch.setattr(control_flow_util, "ENABLE_CONTROL_FLOW_V2", "v2" in request.param)


def check_output(path):
    return tfparity.check(path, samples.frozen_port, output="out")


@pytest.mark.usefixtures("control_flow")
@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    ("action", "cause"),
    [(write_file, "WriteFile"), (read_file, "ReadFile"), (call_python, "calls Python")],
)
def test_an_op_that_reaches_out_is_refused(tmp_path, place, action, cause):
    mark = tmp_path / "mark"
    path = samples.frozen(
        tmp_path / "graph.pb",
        lambda y: tf.identity(PLACES[place](lambda y: action(y, mark), y), "out"),
    )
    with pytest.raises(InputError, match=f"refusing to run out:0.*{cause}"):
        check_output(path)
    with pytest.raises(InputError, match=cause):  # and no earlier tensor is taken for the output
        tfparity.check(path, samples.frozen_port)
    assert cause in "".join(tfparity.inspect(path).refused)
    assert not mark.exists()


@pytest.mark.parametrize("place", ["plainly", "in a function"])
def test_printing_is_skipped(tmp_path, place):
    mark = tmp_path / "mark"
    path = samples.frozen(
        tmp_path / "graph.pb",
        lambda y: tf.identity(PLACES[place](lambda y: print_to_file(y, mark), y), "out"),
    )
    assert check_output(path).equivalent
    assert not mark.exists()


@pytest.mark.parametrize("op", [lambda y: tf.debugging.check_numerics(y, "y"), tf.guarantee_const])
def test_an_op_that_only_hands_a_value_on_is_run(tmp_path, op):
    path = samples.frozen(tmp_path / "graph.pb", lambda y: tf.identity(op(y), "out"))
    assert check_output(path).equivalent


def test_sampling_from_the_prediction_is_left_out(tmp_path):
    path = samples.frozen(tmp_path / "graph.pb", lambda y: tf.random.categorical(y, 1))
    assert tfparity.check(path, samples.frozen_port).equivalent


def test_ops_off_the_way_and_the_graphs_own_restore_never_run(tmp_path):
    mark = tmp_path / "mark"

    def build():
        tf.io.write_file(str(mark), tf.io.serialize_tensor(samples.network(samples.inputs())))

    prefix = samples.save(tmp_path / "model", build)
    meta = v1.MetaGraphDef.FromString(prefix.with_suffix(".meta").read_bytes())
    meta.saver_def.restore_op_name = "WriteFile"
    prefix.with_suffix(".meta").write_bytes(meta.SerializeToString())
    assert tfparity.check(prefix, samples.port).equivalent
    assert not mark.exists()


def test_a_queue_is_fed_and_never_started(tmp_path):
    mark = tmp_path / "mark"

    def build():
        queue = tf.queue.FIFOQueue(8, tf.float32, shapes=[4])
        runner = v1.train.QueueRunner(queue, [queue.enqueue(write_file(tf.ones(4), mark))])
        v1.train.add_queue_runner(runner)
        samples.network(queue.dequeue_many(2))

    assert tfparity.check(samples.save(tmp_path / "model", build), samples.port).equivalent
    assert not mark.exists()


@pytest.mark.parametrize(
    "op",
    """EagerPyFunc PyFuncStateless MatchingFiles ImmutableConst SaveV2 RestoreV2 Abort _Send Recv
    MergeV2Checkpoints InitializeTableFromTextFileV2 GenerateVocabRemapping LoadAndRemapMatrix
    DebugIdentity DebugIdentityV2 Copy RemoteCall CollectiveReduce TFRecordDataset SqlDataset
    DataServiceDataset ReaderReadV2 CreateSummaryFileWriter DecodeProtoV2 GetSessionTensor
    NoSuchOp""".split(),  # noqa: SIM905
)
def test_the_ops_for_files_and_the_network_are_known(op):
    assert safety.refusal(op)


def edited(tmp_path, edit):
    path = samples.frozen(tmp_path / "graph.pb", lambda y: tf.identity(y, "out"))
    graph_def = v1.GraphDef.FromString(path.read_bytes())
    edit(graph_def)
    path.write_bytes(graph_def.SerializeToString())
    return path


def add_functions(graph_def, callees):
    for name, called in callees.items():
        function = graph_def.library.function.add()
        function.signature.name = name
        for number, callee in enumerate(called):
            call = function.node_def.add(name=f"call_{number}", op="PartitionedCall")
            call.attr["f"].func.name = callee


def enlarge_the_constant(graph_def):
    tensor = graph_def.node[1].attr["value"].tensor
    tensor.ClearField("tensor_content")
    tensor.tensor_shape.dim[1].size = 10**10


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda g: g.node.add(name="a", op="Identity", input=["a"]), "a depends on itself"),
        (lambda g: g.node.add(name="out", op="NoOp"), "two nodes named out"),
        (lambda g: g.node.add(name="a", op="Identity", input=["b"]), "reads missing b"),
        (lambda g: add_functions(g, {"f": ["g"], "g": ["f"]}), "calls itself"),
        (lambda g: add_functions(g, {f"f{n}": [f"f{n + 1}"] * 2 for n in range(60)}), "too large"),
        (enlarge_the_constant, "too large"),
        (lambda g: g.node[1].attr["value"].tensor.tensor_shape.dim.add(size=2), "does not fill"),
    ],
)
def test_a_malformed_graph_is_refused_on_reading(tmp_path, edit, cause):
    with pytest.raises(InputError, match=cause):
        read_model(edited(tmp_path, edit))


@pytest.mark.parametrize(
    "giant",
    [
        lambda: tf.fill([10**5, 10**5], 1.0),
        lambda: v1.placeholder(tf.float32, [None, 10**5, 10**5]),
    ],
)
def test_a_giant_tensor_is_refused_before_it_is_made(tmp_path, giant):
    path = samples.frozen(tmp_path / "graph.pb", lambda y: tf.add(y, tf.reduce_sum(giant()), "out"))
    with pytest.raises(InputError, match="too large"):
        check_output(path)


@pytest.mark.usefixtures("control_flow")
def test_an_endless_loop_is_stopped(tmp_path, monkeypatch):
    def build(y):
        tf.identity(tf.while_loop(lambda y: tf.size(y) > 0, lambda y: [-y], [y])[0], "out")

    monkeypatch.setattr(limits, "LOOP_SECONDS", 1)
    with pytest.raises(InputError, match="loop that does not end"):
        check_output(samples.frozen(tmp_path / "graph.pb", build))


@pytest.mark.parametrize("graph", [True, False])
def test_text_from_a_file_stays_text(tmp_path, capsys, monkeypatch, graph):
    name = "[blink]\x1b]0;title\x07:smile:"

    def saver():
        return v1.train.Saver({name: v1.global_variables()[0]})

    prefix = samples.save(tmp_path / "model", saver=saver, write_meta_graph=graph)
    if graph:
        meta = v1.MetaGraphDef.FromString(prefix.with_suffix(".meta").read_bytes())
        meta.meta_info_def.tensorflow_version = name
        prefix.with_suffix(".meta").write_bytes(meta.SerializeToString())
    assert main(["inspect", str(prefix)]) == 0
    assert r"[blink]\x1b]0;title\x07:smile:" in capsys.readouterr().out


def test_text_from_a_file_stays_text_in_errors(tmp_path, capsys):
    path = edited(tmp_path, lambda g: g.node.add(name="a", op="Identity", input=["\x1b[2J"]))
    assert main(["inspect", str(path)]) == 2
    assert r"reads missing \x1b[2J" in capsys.readouterr().err


def test_a_frozen_graph_may_still_hold_batch_norms_update(tmp_path):
    """Freezing turns the variable into a constant, and leaves the op that assigned to it."""

    def add_update(graph_def):
        update = graph_def.node.add(name="update", op="AssignSub", input=["dense/b", "dense/b"])
        update.attr["T"].type = tf.float32.as_datatype_enum

    assert check_output(edited(tmp_path, add_update)).equivalent

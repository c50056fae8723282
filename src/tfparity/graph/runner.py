"""Run parts of a TF1 graph in a Session of its own, from any state of its variables."""

import difflib
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import tensorflow as tf

from tfparity.errors import InputError
from tfparity.graph import limits, safety
from tfparity.graph.assignments import changed_by
from tfparity.graph.channels import put_channels_last
from tfparity.graph.flow import VARIABLES, Array, Flow, Node, node_name, tensor_name
from tfparity.graph.noise import Noise, share_noise
from tfparity.graph.ordering import reads_before_writes
from tfparity.graph.original import Original
from tfparity.graph.storage import Storage
from tfparity.graph.taps import Taps

type State = dict[str, Array]
TABLE_FILLERS = re.compile(r"InitializeTable(V2)?|LookupTableImport(V2)?")


class TooSlowError(InputError):
    """A run of the graph passed its time limit, and any other run would too."""


class GraphRunner:
    def __init__(self, model: Original, cuts: Mapping[str, tf.TensorSpec] | None = None) -> None:
        self.model = model
        self.cuts = {**safety.pipeline_outputs(model.graph_def), **(cuts or {})}
        graph_def, self.refused = safety.sanitize(model.graph_def, self.cuts)
        self.widened = False  # whether an input for one example was opened to a batch
        self._open(graph_def)

    def with_graph(self, graph_def: Any) -> GraphRunner:
        """A runner of an edited copy of `graph_def`."""
        runner = GraphRunner.__new__(GraphRunner)
        runner.model, runner.cuts, runner.refused = self.model, self.cuts, self.refused
        runner.widened = self.widened
        runner._open(graph_def)
        return runner

    def _open(self, graph_def: Any) -> None:
        model = self.model
        self.graph_def, self.flow = graph_def, Flow(graph_def)
        self.noise, self.taps = Noise(), Taps()
        self.taps.mark(self.flow)
        runnable = tf.compat.v1.GraphDef()
        runnable.CopyFrom(graph_def)
        reads_before_writes(runnable, self.flow, self.written_by)
        put_channels_last(runnable)
        self._callbacks = (
            share_noise(runnable, self.noise),
            self.taps.add_to_graph(runnable, self.flow),
        )
        self.graph = tf.Graph()
        try:
            with self.graph.as_default():
                tf.import_graph_def(runnable, name="")
        except (ValueError, tf.errors.OpError) as error:
            raise InputError(f"TensorFlow cannot import the TF1 graph: {error}") from None
        limits.require_modest_tensors(self.graph, model.values)
        self._seconds = limits.seconds_per_run(model.graph_def, model.values)
        self._plans: dict[tuple[Any, ...], tuple[list[str], set[str]]] = {}
        self._filled: set[str] = set()

    def fed_at(self, names: Iterable[str]) -> GraphRunner:
        """A runner in which these tensors are placeholders, and what is behind them never runs."""
        cuts, widened = {}, False
        for name in map(tensor_name, names):
            if name in self.cuts or (name in self.flow and "Placeholder" in self.flow[name].op):
                continue
            if node_name(name) in self.refused:
                cuts[name] = self._recorded_spec(name)
            else:
                shape = self.shape(self.find(name))
                if shape and shape[0] == 1:
                    shape, widened = [None, *shape[1:]], True
                cuts[name] = tf.TensorSpec(shape, self.dtype(name))
        runner = GraphRunner(self.model, cuts) if cuts else self
        runner.widened = widened
        return runner

    def _recorded_spec(self, name: str) -> tf.TensorSpec:
        node = next(node for node in self.model.graph_def.node if node.name == node_name(name))
        index = int(name.rpartition(":")[2])
        if "Tout" in node.attr:
            dtype = node.attr["Tout"].list.type[index]
        else:
            keys = [key for key in ("DstT", "out_type", "dtype", "T") if key in node.attr]
            dtype = node.attr[keys[0]].type if keys else tf.float32
        return tf.TensorSpec(safety.recorded_shape(node, index), tf.as_dtype(dtype))

    def find(self, name: str) -> str:
        """The tensor that the user means, or an error that says why it cannot be had."""
        name = tensor_name(name)
        if name in self.cuts:
            return f"{safety.placeholder_name(name)}:0"
        if node_name(name) in self.refused:
            raise InputError(
                f"refusing to run {name}: it needs {self.refused[node_name(name)]}. "
                "To start after that op, name a later tensor with --input"
            )
        try:
            self.graph.get_tensor_by_name(name)
        except KeyError, ValueError:
            close = difflib.get_close_matches(node_name(name), list(self.flow.nodes), 3)
            hint = f"; did you mean {', '.join(close)}?" if close else ""
            raise InputError(f"the TF1 graph has no tensor {name}{hint}") from None
        return name

    def shape(self, tensor: str) -> list[int | None] | None:
        if self.flow[tensor].caller:
            return None
        shape = self.graph.get_tensor_by_name(tensor).shape
        return None if shape.rank is None else list(shape.as_list())

    def dtype(self, tensor: str) -> Any:
        if (node := self.flow[tensor]).op in VARIABLES:
            return tf.as_dtype(node.attr["dtype"].type)
        return self.graph.get_tensor_by_name(tensor).dtype.base_dtype

    def gives_floats(self, node: Node) -> bool:
        """Whether the node's first output is of floats, and can be fetched."""
        outputs = self.flow.fetchable(node) and self.graph.get_operation_by_name(node.name).outputs
        return bool(outputs and outputs[0].dtype.is_floating and "TensorArrayV" not in node.op)

    def written_by(self, node: Node) -> list[str]:
        """The variables that an op changes."""
        return [each.name for each in changed_by(self.flow, node) if each.op in VARIABLES]

    def written_when(self, fetches: Iterable[str]) -> set[str]:
        """The variables that change when these are run."""
        nodes = self.flow.walk(fetches, self.flow.prerequisites)
        return {name for node in nodes for name in self.written_by(node)}

    def initial_values(self, variables: Iterable[str]) -> State:
        """The values that these variables start from, where the graph has their initializers."""
        tensors = {
            name: self.flow[f"{name}/Assign"].inputs[1]
            for name in variables
            if f"{name}/Assign" in self.flow
        }
        values = self.run(sorted(set(tensors.values())), {}, self.model.values) if tensors else {}
        return {name: values[tensor] for name, tensor in tensors.items()}

    @cached_property
    def storage(self) -> Storage:
        config = tf.compat.v1.ConfigProto(operation_timeout_in_ms=1000 * self._seconds)
        config.device_count["GPU"] = 0
        # One op at a time, so that draws come in one order; on a thread, so that it can time out.
        config.inter_op_parallelism_threads, config.use_per_session_threads = 1, True
        # Each plan runs a few times only, and the graph should run as it was written.
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        config.graph_options.optimizer_options.opt_level = tf.compat.v1.OptimizerOptions.L0
        variables = (n for n in self.flow.nodes.values() if n.op in VARIABLES and not n.caller)
        return Storage(self.graph, variables, config)

    def run(
        self,
        fetches: Sequence[str],
        feeds: Mapping[str, Any],
        state: Mapping[str, Array],
        targets: Sequence[str] = (),
        leave: Collection[str] = (),
    ) -> dict[str, Array]:
        """Values of `fetches` and, if there are `targets`, of the variables that changed.

        Those in `leave` stay in the Session, and are `Left` in the result.
        """
        storage = self.storage
        # A variable that is fed takes the value for this run.
        given = {node_name(t): np.asarray(v) for t, v in feeds.items() if node_name(t) in storage}
        feeds = {t: value for t, value in feeds.items() if node_name(t) not in given}
        state = {**state, **given} if given else state
        read, written = self._plan(fetches, feeds, targets)
        try:
            storage.load({name: state.get(name) for name in read if name in storage})
            # The weights of a frozen graph are constants, which are fed.
            constants = {f"{n}:0": state[n] for n in read if n in state and n not in storage}
            self.noise.begin_run()
            storage.forget(written)
            values, _ = storage.session.run([list(fetches), list(targets)], constants | feeds)
            changed = sorted(written) if targets else []
            after = storage.read(name for name in changed if name not in leave)
            after |= storage.leave(name for name in changed if name in leave)
        except tf.errors.DeadlineExceededError:
            raise TooSlowError(
                f"one run of the TF1 graph took over {self._seconds} s: it has a loop that does "
                "not end, or is too large to check"
            ) from None
        except (tf.errors.OpError, ValueError) as error:
            cause = re.sub(r"(?s)(Detected at node.*Node: |\n+Original stack.*)", "", str(error))
            raise InputError(f"the TF1 graph failed to run: {cause.strip()[:600]}") from None
        return dict(zip(fetches, map(np.asarray, values), strict=True)) | after

    def _plan(
        self, fetches: Sequence[str], feeds: Mapping[str, Any], targets: Sequence[str]
    ) -> tuple[list[str], set[str]]:
        key = (*fetches, None, *feeds, None, *targets)
        if key not in self._plans:
            fed = {node_name(name) for name in feeds}
            nodes = [self.flow[name] for name in self.flow.needed([*fetches, *targets], fed)]
            read = [n.name for n in nodes if n.op in VARIABLES or n.op == "Const"]
            self._plans[key] = read, {name for n in nodes for name in self.written_by(n)}
            for table in (n for n in nodes if n.op.startswith("HashTable")):
                self._fill(table)
        return self._plans[key]

    def _fill(self, table: Node) -> None:
        fillers = [n.name for n in self.flow.children(table) if TABLE_FILLERS.fullmatch(n.op)]
        if not fillers:
            raise InputError(
                f"the lookup table {table.name} is filled from a file, which is never read. "
                "Name the ids that it gives with --input"
            )
        if table.name not in self._filled:
            self._filled.add(table.name)
            self.storage.session.run(fillers[0])

    def close(self) -> None:
        """Free the Session's memory. Another run opens a new one."""
        if storage := vars(self).pop("storage", None):
            storage.session.close()
            self._plans, self._filled = {}, set()

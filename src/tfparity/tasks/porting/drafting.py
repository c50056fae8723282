"""Lift the graph as one plan needs it, and write the source."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping
from copy import replace
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tfparity.checking.options import Options, by_name, names_of
from tfparity.checking.samples import user_data
from tfparity.checking.samples.batches import OTHER_SIZES, USUAL_SIZES, Generator
from tfparity.checking.setup.old import averaged
from tfparity.checking.setup.proportions import in_proportion
from tfparity.emitting.compiling import Compilation
from tfparity.emitting.module import Emitter, Interface, Source
from tfparity.emitting.naming import input_names
from tfparity.emitting.proving import Sample
from tfparity.emitting.surroundings import Argument, Surroundings
from tfparity.graph import modes
from tfparity.graph.endpoints import placeholders
from tfparity.graph.flow import VARIABLES, node_name
from tfparity.graph.inputs import (
    BYTE,
    InputSpec,
    describe_input,
    describe_labels,
    fixed_rows,
    key_of,
)
from tfparity.graph.simplify.folding import packed
from tfparity.graph.simplify.graph import Simplified
from tfparity.graph.simplify.literals import literal
from tfparity.graph.simplify.values import Input, Value
from tfparity.graph.training import shadows
from tfparity.model.blocks import Network
from tfparity.model.declared.proposals import proposals
from tfparity.model.lifting import lift
from tfparity.model.opening import simplify
from tfparity.model.training.lifting import lift_training
from tfparity.model.training.shortening import shorten_losses
from tfparity.ports.tracing import as_written
from tfparity.tasks.porting import plans
from tfparity.tasks.porting.plans import Plan
from tfparity.tasks.porting.statistics import with_usable_statistics
from tfparity.tasks.porting.subject import Modes, Subject, settle_modes

type Progress = Callable[
    [str, int, int], None
]  # what is being done, how much of it, and of how much
ROWS = (3, 1)


@dataclass(frozen=True)
class Draft:
    source: Source
    options: Options  # with which it is to be checked
    arguments: Mapping[str, Argument]  # of `build`, by the tensor that was fed
    rivals: int  # how many blocks lie beside another one with kernels of the same shapes


@dataclass
class Drafter:
    subject: Subject
    package: str
    progress: Progress
    _proofs: dict[Hashable, str | None] = field(default_factory=dict)

    def draft(self, plan: Plan, barred: Collection[str] = ()) -> Draft:
        """Raises `Unplaced` if the training cannot be written as planned.

        The kinds of layer in `barred` are written as their ops.
        """
        subject, runner = self.subject, self.subject.runner
        steps = [target for training in plan.trainings for target in training.targets]
        fetches = [*subject.outputs, *plan.losses, *steps]
        settings = settle_modes(subject, fetches)
        graph, labels = self._open(plan, fetches, settings)
        network, compilation = self._lift(graph, plan, labels)
        network = with_usable_statistics(network, runner, [*subject.outputs, *plan.losses])

        done, count = iter(range(1, len(network.blocks) + 1)), len(network.blocks)
        keys = list(subject.options.inputs) if isinstance(subject.options.inputs, Mapping) else []
        origin = Path(runner.model.path or "a TF1 session").name
        emitter = Emitter(
            Interface(origin, self.package, keys, subject.output_keys),
            self._surroundings(plan, settings, self._names(labels, keys)),
            self._batches(network, plan, settings),
            self._proofs,
            lambda: self.progress("proving blocks", next(done), count),
            barred,
        )
        with as_written():
            source = emitter.emit(network, compilation)
        options = self._options(plan, compilation, settings)
        return Draft(source, options, settings.arguments, _rivals(network))

    def _open(
        self, plan: Plan, fetches: list[str], settings: Modes
    ) -> tuple[Simplified, list[str]]:
        """The graph with nothing left to feed but the inputs, the labels and the arguments."""
        subject, runner = self.subject, self.subject.runner
        read = [t for t in placeholders(runner, plan.losses)[0] if t not in settings.training]
        extra = [tensor for tensor in read if tensor not in subject.inputs]
        values = runner.model.values
        values = values | averaged(values, shadows(values), subject.options.ema)
        feeds = {"inference": settings.inference, "training": settings.training}
        graph = simplify(runner, [*subject.inputs, *extra], fetches, feeds, values)  # type: ignore[arg-type]

        inputs: dict[Value, Value] = {}
        for tensor in subject.inputs:
            value, spec = graph.value(tensor), describe_input(runner, tensor)
            if value.shape is None or spec.kind == "sparse":
                inputs[value] = Input(tensor, value.dtype, tuple(spec.shape or [None]))
        graph.replace(inputs)
        rows = graph.builder.size(graph.value(subject.inputs[0]), 0)
        bound: dict[Value, Value] = {}
        for tensor in (t for t in modes.row_counts(runner) if t not in subject.feed):
            bound[graph.value(tensor)] = graph.make(
                "Cast", [rows], {"DstT": runner.dtype(tensor).name}
            )
        named = [runner.find(name) for name in names_of(subject.options.labels)]
        unread = [tensor for tensor in subject.inputs if tensor not in read]
        labels = [tensor for tensor in named if tensor in extra]
        for tensor in (tensor for tensor in extra if tensor not in named):
            value = graph.value(tensor)
            if twin := next((t for t in unread if _is_alike(graph.value(t), value)), None):
                bound[value] = graph.value(twin)  # training reads a queue through a second copy
                unread.remove(twin)
            elif "_sample_weights" in tensor and value.shape == (None,):
                ones = [packed(graph.builder, [rows]), literal(1, value.dtype)]
                bound[value] = graph.make("Fill", ones)
            else:
                labels.append(tensor)
        graph.replace(bound)
        shorten_losses(graph, plan.losses)
        return graph, labels

    def _lift(
        self, graph: Simplified, plan: Plan, labels: list[str]
    ) -> tuple[Network, Compilation | None]:
        subject, runner = self.subject, self.subject.runner
        trains = runner.model.trains or bool(subject.trainings)
        if plan.style == "losses":
            proposed = proposals(runner.model, graph)
            network = lift(graph, subject.inputs, subject.outputs, trains=trains, proposed=proposed)
            if not plan.trainings:
                return network, None
            regime = lift_training(runner, graph, plan.trainings)
            start, declared = plans.compilation(graph, regime, plan), runner.model.compiled
            if declared and all(declared.losses) and len(declared.losses) == len(network.outputs):
                return network, plans.as_declared(start, graph, declared)
            return network, plans.with_losses(
                start, graph, regime.objectives[0].terms, network.outputs
            )

        regime = lift_training(runner, graph, plan.trainings)
        if plan.style == "objective" and (objective := regime.objectives[0]).penalties:
            graph.replace({objective.value: plans.total(graph, objective.terms)})
        for tensor in (tensor for tensor in labels if graph.value(tensor).shape is None):
            shape = self._label(tensor, plan, graph.value(subject.outputs[0]), first=True).shape
            value = graph.value(tensor)
            graph.replace({value: Input(tensor, value.dtype, tuple(shape or ()))})
        ends = [*subject.inputs, *labels], [*subject.outputs, *plan.losses]
        network = lift(graph, *ends, trains=True, proposed=proposals(runner.model, graph))
        fed = [value for value in network.inputs[len(subject.inputs) :] if isinstance(value, Input)]
        return network, replace(
            plans.compilation(graph, regime, plan), labels=fed, objectives=plan.losses
        )

    def _label(self, tensor: str, plan: Plan, output: Value, *, first: bool) -> InputSpec:
        shape = tuple(size or USUAL_SIZES.steps for size in output.shape or (1,))
        return describe_labels(self.subject.runner, tensor, plan.losses[0], shape, first=first)

    def _names(self, labels: list[str], keys: list[str]) -> dict[str, str]:
        runner, wishes = self.subject.runner, {}
        given = {tensor: key for key, tensor in runner.model.signature_inputs.items()}
        given |= zip(self.subject.inputs, keys, strict=False)
        for tensor in (*self.subject.inputs, *labels):
            spec = describe_input(runner, tensor)
            is_picture = spec.kind == "ids" and not spec.bounded and spec.limit == BYTE
            kind = "labels" if tensor in labels else "images" if is_picture else spec.kind
            wishes[tensor] = (
                given.get(tensor) or key_of(runner, tensor),
                kind.replace("values", "inputs"),
            )
        return input_names(wishes)

    def _surroundings(self, plan: Plan, settings: Modes, names: dict[str, str]) -> Surroundings:
        model, flow = self.subject.runner.model, self.subject.runner.flow
        variables = {name for name, node in flow.nodes.items() if node.op in VARIABLES}
        trained = set(map(node_name, model.collections.get("trainable_variables", ())))
        trained = trained & variables or variables
        if plan.trainings:
            trained = {name for training in plan.trainings for name in training.variables}
        marked = variables or any(name.endswith("/read") for name in flow.nodes)
        era = "Keras 2" if model.calls else "TF1"
        return Surroundings(
            settings.arguments, frozenset(variables - trained), not marked, era, names
        )

    def _batches(self, network: Network, plan: Plan, settings: Modes) -> list[Sample]:
        """One of several rows and one of a single row, for each of some sizes that may fit."""
        subject, runner = self.subject, self.subject.runner
        tensors = [getattr(value, "name", "") for value in network.inputs]
        specs = [describe_input(runner, tensor) for tensor in subject.inputs]
        others = enumerate(tensors[len(specs) :])
        labels = [self._label(t, plan, network.outputs[0], first=i == 0) for i, t in others]
        for spec, value in zip([*specs, *labels], network.inputs, strict=True):
            shape, hinted = list(value.shape or ()), spec.shape or []
            hinted = hinted if len(hinted) == len(shape) and spec in specs else shape
            spec.shape = [size or hint for size, hint in zip(shape, hinted, strict=True)]
        feeds, _ = modes.complete_feeds(runner, subject.outputs, subject.feed, training=False)
        specs = in_proportion(
            runner, specs, subject.outputs, feeds | subject.feed, runner.model.values
        )
        for label in labels:
            label.scale = max(spec.scale for spec in specs)
        data = None
        if subject.options.data is not None:
            keys = [key_of(runner, tensor) for tensor in subject.inputs]
            keys = (
                list(subject.options.inputs)
                if isinstance(subject.options.inputs, Mapping)
                else keys
            )
            data = user_data.read_data(subject.options.data, specs, tensors[len(specs) :], keys)
        arguments: dict[Value, Any] = {
            x: np.asarray(settings.arguments[x.name].default, x.dtype)
            for block in network.blocks
            for x in block.inputs
            if isinstance(x, Input) and x.name in settings.arguments
        }
        fixed = fixed_rows(specs)
        batches: list[Sample] = []
        for sizes in (USUAL_SIZES, *OTHER_SIZES):
            generator = Generator(runner, specs, labels, sizes)
            for rows in [fixed] if fixed else ROWS:
                batch = user_data.next_batch(data, generator, rows, "normal", 0)
                arrays = [*batch.inputs, *batch.labels]
                batches.append(dict(zip(network.inputs, arrays, strict=True)) | arguments)
            if not generator.has_open_sizes:
                break
        return batches

    def _options(self, plan: Plan, compilation: Compilation | None, settings: Modes) -> Options:
        options = self.subject.options
        options = replace(options, train_feed=settings.to_check | by_name(options.train_feed))
        if compilation is None:
            return options
        labels = [label.name for label in compilation.labels]
        several = (
            len({training.loss for training in self.subject.trainings}) > len(plan.losses) == 1
        )
        return replace(
            options,
            labels=options.labels or labels or None,
            loss=options.loss or (plan.losses[0] if several else None),
        )


def _rivals(network: Network) -> int:
    depths, alike = dict[Value, int](), defaultdict(set)
    for block in network.blocks:
        kernels = tuple(stored for stored in block.stored if stored.shape[1:])
        depth = max((depths.get(value, 0) for value in block.inputs), default=0) + bool(kernels)
        depths |= dict.fromkeys(block.outputs, depth)
        alike[depth, *(kernel.shape for kernel in kernels)].add(kernels)
    return sum(len(group) for group in alike.values() if len(group) > 1)


def _is_alike(a: Value, b: Value) -> bool:
    if a.shape is None or b.shape is None:
        return a.dtype == b.dtype
    pairs = zip(a.shape[1:], b.shape[1:], strict=False)
    fits = len(a.shape) == len(b.shape) and all(
        None in pair or pair[0] == pair[1] for pair in pairs
    )
    return a.dtype == b.dtype and fits

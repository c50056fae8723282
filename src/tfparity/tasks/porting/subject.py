"""Settle what is to be ported: the ends, and what the graph's settings are in each mode."""

import re
from collections.abc import Mapping, Sequence
from copy import replace
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np

from tfparity.checking.options import Options, by_name, name_of, names_of
from tfparity.checking.setup.old import open_runner
from tfparity.emitting.code import Namespace, snake
from tfparity.emitting.naming import is_meaningless
from tfparity.emitting.surroundings import Argument
from tfparity.errors import InputError
from tfparity.graph import endpoints, modes
from tfparity.graph.flow import Array, node_name
from tfparity.graph.inputs import require_usable
from tfparity.graph.original import Original
from tfparity.graph.runner import GraphRunner
from tfparity.graph.training import Training, find_trainings, shadows

USUAL_RATE, USUAL_DROPOUT = 0.001, 0.5


@dataclass(frozen=True)
class Subject:
    """`options` are the user's with the guesses filled in. The other tensors are the runner's."""

    runner: GraphRunner
    options: Options
    inputs: list[str]
    outputs: list[str]
    trainings: list[Training]
    feed: dict[str, Array]
    train_feed: dict[str, Array]

    @property
    def output_keys(self) -> list[str]:
        """Several outputs of a signature keep their keys. Those of Keras 2 were a list."""
        model = self.runner.model
        keys = {tensor: key for key, tensor in model.signature_outputs.items()}
        keyed = self.outputs[1:] and not model.calls and keys.keys() >= set(self.outputs)
        return [keys[tensor] for tensor in self.outputs] if keyed else []


def open_subject(model: Original, options: Options) -> Subject:
    runner = open_runner(model, options)
    trainings = [each for each in find_trainings(runner) if each.loss]
    feed, given = (modes.read_feeds(runner, by_name(x)) for x in (options.feed, options.train_feed))
    ends = _ends(runner, options, trainings, [*feed, *given])
    later = [after for tensor in ends.inputs for after in _after_pipeline(runner, tensor)]
    if options.inputs is None and later != ends.inputs:
        return open_subject(model, replace(options, inputs=later))
    require_usable(runner, ends, [*feed, *given])

    _, unknown = modes.complete_feeds(runner, ends.outputs, feed, training=False)
    if unknown:
        tensor = unknown[0]
        raise InputError(f"the graph does not say what {tensor} is: pass --feed {tensor}=VALUE")
    options = replace(
        options,
        inputs=options.inputs or ends.inputs,
        output=options.output or ends.outputs,
        ema=False if options.ema is None and shadows(model.values) else options.ema,
    )
    return Subject(runner, options, ends.inputs, ends.outputs, trainings, feed, given)


def _ends(
    runner: GraphRunner, options: Options, trainings: list[Training], fed: list[str]
) -> endpoints.Endpoints:
    inputs, outputs, labels = (
        [runner.find(name) for name in names_of(given)]
        for given in (options.inputs, options.output, options.labels)
    )
    losses = [training.loss for training in trainings]
    loss = runner.find(name_of(options.loss)) if options.loss else next(iter(losses), None)
    if not outputs:
        guess = endpoints.find_endpoints(runner, loss, inputs, (), labels, fed)
        averages = shadows(runner.model.values).values()
        averaged = runner.flow.downstream(name for name in averages if name in runner.flow)
        likely, chosen = (
            [tensor for tensor in found if node_name(tensor) not in averaged]
            for found in (guess.outputs, guess.chosen)
        )
        outputs = _declared(runner, guess.outputs) or chosen or likely[:1] or guess.chosen
    return endpoints.find_endpoints(runner, loss, inputs, outputs, labels, fed)


def _declared(runner: GraphRunner, likely: list[str]) -> list[str]:
    """The outputs of the signature that are scores, less those that another one is made of."""
    signed = list(dict.fromkeys(runner.model.signature_outputs.values()))
    if runner.model.calls:
        return signed
    scores = [tensor for tensor in signed if tensor in likely]
    behind = {name for t in scores for name in runner.flow.upstream(runner.flow[t].inputs)}
    return [tensor for tensor in scores if node_name(tensor) not in behind]


def _after_pipeline(runner: GraphRunner, tensor: str) -> list[str]:
    """What the network takes, where this input is decoded first or dealt out to towers."""
    if decoded := endpoints.front_end(runner, tensor):
        node = runner.flow[decoded]
        return sorted({reader.inputs[i] for reader, i in runner.flow.readers(node)}) or [decoded]
    return [endpoints.tower_input(runner, tensor) or tensor]


@dataclass(frozen=True)
class Modes:
    """`training` holds what the port is written with, and `arguments` what the user must decide."""

    inference: dict[str, Array]
    training: dict[str, Array]
    arguments: dict[str, Argument]
    to_check: dict[str, Any]  # what `check` must be told about training


def settle_modes(subject: Subject, fetches: Sequence[str]) -> Modes:
    """A fed mode or dropout rate sets inference only. Any other feed holds in both modes."""
    runner, switches = subject.runner, modes.switches(subject.runner, fetches)
    bound, restored = {}, {}
    for tensor, value in subject.feed.items():
        if tensor in subject.train_feed:
            continue
        if tensor in switches and runner.dtype(tensor).is_bool:
            restored[tensor] = ~value
        elif tensor not in switches and not endpoints.sets_dropout(
            runner.flow, runner.flow[tensor]
        ):
            bound[tensor] = value
        elif (own := _own_value(runner, tensor)) is not None and own != value:
            restored[tensor] = own
    training = bound | restored | subject.train_feed
    _, unknown = modes.complete_feeds(runner, list(fetches), training, training=True)
    unknown += [tensor for tensor in subject.feed if tensor not in (*training, *unknown)]
    space = Namespace()
    arguments = {t: _argument(subject, t, space) for t in unknown if runner.flow[t].op != "Const"}
    told = {tensor: value.tolist() for tensor, value in restored.items()}
    told |= {tensor: argument.default for tensor, argument in arguments.items()}
    return Modes(subject.feed, training, arguments, told)


def _own_value(runner: GraphRunner, tensor: str) -> Array | None:
    own = runner.flow.constant(tensor) if runner.flow[tensor].op == "Const" else None
    return modes.default_of(runner, tensor) if own is None else own


def _argument(subject: Subject, tensor: str, space: Namespace) -> Argument:
    runner, name = subject.runner, snake(node_name(tensor).rpartition("/")[2])
    is_vague = is_meaningless(name) or name.startswith("placeholder")
    rates = [t.settings.get("learning_rate") for each in subject.trainings for t in [each.main]]
    if endpoints.sets_dropout(runner.flow, runner.flow[tensor]):
        role = "keep_prob" if modes.without_dropout(runner, tensor) else "dropout_rate"
        default: Any = USUAL_DROPOUT
    elif node_name(tensor) in runner.flow.upstream(filter(None, rates)):
        role, default = "learning_rate", USUAL_RATE
    else:
        role, default = "factor", 0.9 if re.search("momentum|decay", name) else 0.1
    if not runner.dtype(tensor).is_floating:
        default = np.ones((), runner.dtype(tensor).as_numpy_dtype).item()
    return Argument(space.claim(role if is_vague else name), default)


def as_flags(options: Options, given: Options | None = None) -> list[list[str]]:
    """The words of a command line for each option, without those that are as `given`."""

    def repeated(flag: str, values: Any) -> list[str]:
        if isinstance(values, Mapping):
            values = [f"{name_of(key)}={_word(value)}" for key, value in values.items()]
        return [word for value in names_of(values) for word in (flag, value)]

    def groups(of: Options) -> list[list[str]]:
        files = {"--data": of.data, "--map": of.weight_map, "--objects": of.objects}
        files["--old-model"] = of.old_model
        return [
            repeated("--input", of.inputs),
            repeated("--output", of.output),
            repeated("--labels", of.labels),
            repeated("--loss", of.loss),
            *(repeated("--feed", dict([pair])) for pair in of.feed.items()),
            *(repeated("--train-feed", dict([pair])) for pair in of.train_feed.items()),
            *([flag, str(x)] for flag, x in files.items() if isinstance(x, str | PathLike)),
            [] if of.ema is None else ["--ema" if of.ema else "--no-ema"],
            repeated("--batch-size", of.batch_size and str(of.batch_size)),
            repeated("--accept", list(of.accept)),
        ]

    known = groups(given) if given else []
    return [group for group in groups(options) if group and group not in known]


def _word(value: Any) -> str:
    return str(getattr(value, "name", None) or np.asarray(value).tolist())

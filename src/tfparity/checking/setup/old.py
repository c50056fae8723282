"""Read what a check needs from the old graph: its ends, its training and its weights."""

from collections.abc import Sequence
from contextlib import ExitStack
from copy import replace
from typing import Any

from tfparity.checking.options import Options, by_name, name_of, names_of
from tfparity.checking.rig import Old
from tfparity.checking.setup.train_ops import trainings_in_play
from tfparity.errors import InputError
from tfparity.graph import modes
from tfparity.graph.endpoints import Endpoints, find_endpoints, placeholders
from tfparity.graph.flow import VARIABLES, node_name
from tfparity.graph.inputs import require_usable
from tfparity.graph.original import Original
from tfparity.graph.runner import GraphRunner, State
from tfparity.graph.training import Training, find_trainings, shadows
from tfparity.graph.weights import Weight, graph_weights


def open_runner(model: Original, options: Options) -> GraphRunner:
    return GraphRunner(model).fed_at([*names_of(options.inputs), *names_of(options.labels)])


def open_old(
    runner: GraphRunner,
    options: Options,
    undo: ExitStack,
    *,
    trained: Sequence[Any],
    ends: Endpoints | None = None,
) -> Old:
    """`trained` are the port's weights if it trains. It then needs those that only a loss reads."""
    model = runner.model
    undo.callback(runner.close)
    trainings = find_trainings(runner)
    training, loss = _choose_training(runner, trainings, options)
    averages = shadows(model.values)
    if ends is None and loss is None and options.output is None and options.inputs is None:
        options = replace(options, output=_generated(runner, trainings, trained))
    ends = ends or _find_ends(runner, loss, options, averages)
    weights, constants = graph_weights(runner.flow, model.values, ends.inputs, ends.outputs)
    on_averages = any(weight.name in averages.values() for weight in weights)
    if trained and not on_averages:
        in_play = [] if loss else trainings_in_play(runner, trainings, ends.outputs, trained)
        losses = [loss] if loss else [str(each.loss) for each in in_play]
        weights += _weights_of_losses(runner, ends, losses, weights) if losses else []
    settings = [*modes.switches(runner, ends.outputs), *_fed(runner, options)]
    weights = [weight for weight in weights if f"{weight.name}:0" not in settings]
    state = constants | model.values
    for part in (part for weight in weights for part in weight.parts):
        if part not in state and runner.flow[part].op in VARIABLES:
            raise InputError(f"the graph and the checkpoint are mismatched: no value for {part}")
    state |= averaged(state, averages, options.ema)
    return Old(runner, ends, trainings, training, loss, weights, state, averages)


def _generated(runner: GraphRunner, trainings: list[Training], port: Sequence[Any]) -> str | None:
    """What a GAN makes. A port that trains both of its networks is taken to return that."""
    flow, trained = runner.flow, {name for each in trainings for name in each.variables}
    losses = [each.loss for each in trainings if each.loss]
    if not losses or len(port) < len(trained):
        return None
    widest = max(losses, key=lambda loss: len(placeholders(runner, [loss])[0]))
    made = next(iter(find_endpoints(runner, widest).chosen), None)
    judges = [t for t in trainings if made and flow.upstream([made]).isdisjoint(t.variables)]
    judged = any(flow[str(made)].name in flow.upstream([str(t.loss)]) for t in judges if t.loss)
    return made if judged else None


def _fed(runner: GraphRunner, options: Options) -> list[str]:
    return list(modes.read_feeds(runner, by_name(options.feed) | by_name(options.train_feed)))


def _find_ends(
    runner: GraphRunner, loss: str | None, options: Options, averages: dict[str, str]
) -> Endpoints:
    inputs, outputs, labels = (
        [runner.find(name) for name in names_of(given)]
        for given in (options.inputs, options.output, options.labels)
    )
    fed = _fed(runner, options)
    ends = find_endpoints(runner, loss, inputs, outputs, labels, fed)
    require_usable(runner, ends, fed)
    if not outputs:  # a copy of the network on averaged weights is the same network under --ema
        averaged = runner.flow.downstream(n for n in averages.values() if n in runner.flow)
        ends.outputs = [t for t in ends.outputs if node_name(t) not in averaged] or ends.outputs
    return ends


def _choose_training(
    runner: GraphRunner, trainings: list[Training], options: Options
) -> tuple[Training | None, str | None]:
    only = trainings[0] if len(trainings) == 1 else None
    if options.loss is None:
        losses = {training.loss for training in trainings}
        return (trainings[0], losses.pop()) if len(losses) == 1 else (None, None)
    flow, loss = runner.flow, runner.find(name_of(options.loss))
    named = (t for t in trainings if t.loss and flow.origin(t.loss) is flow.origin(loss))
    return next(named, only), loss


def _weights_of_losses(
    runner: GraphRunner, ends: Endpoints, losses: list[str], known: list[Weight]
) -> list[Weight]:
    """Those that the outputs do not use, such as an auxiliary head's."""
    names = {weight.name for weight in known}
    inputs = dict.fromkeys([*ends.inputs, *(ends.loss_inputs or placeholders(runner, losses)[0])])
    found, _ = graph_weights(runner.flow, runner.model.values, inputs, [*ends.outputs, *losses])
    found = [w for w in found if w.name not in names and w.required and (w.uses or w.shape)]
    for weight in found:
        weight.only_in_training = True
    return found


def averaged(state: State, averages: dict[str, str], ema: bool | None) -> State:
    if ema and not averages:
        raise InputError("--ema was given, but the TF1 model has no moving averages of its weights")
    return {name: state[shadow] for name, shadow in averages.items() if ema}

"""The weights and forward stages: the same outputs, in inference, from the same weights."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tfparity.checking import rules
from tfparity.checking.activations import Divergence, Expected, Matching
from tfparity.checking.batches import STYLES, Batch
from tfparity.checking.layouts import reshapes
from tfparity.checking.measure import (
    ATTEMPTS,
    NUDGE,
    ROUNDING,
    Measure,
    compare,
    finite,
    jitter,
    noise_floor,
    revealing,
)
from tfparity.checking.outline import outline
from tfparity.checking.outputs import Outputs
from tfparity.checking.report import Finding
from tfparity.checking.rules.weights import unpaired, unseen_epsilons
from tfparity.checking.search import settle_pairing
from tfparity.checking.sides import Sides
from tfparity.checking.tally import Tally
from tfparity.checking.tracing import Trace
from tfparity.errors import InputError
from tfparity.tf1.endpoints import HEADS
from tfparity.tf1.flow import COPIES, RESHAPES, Array
from tfparity.tf1.noise import RANDOM
from tfparity.tf1.program import State
from tfparity.tf1.weights import FUSED_NORMS

REPAIRS = 4  # how many confirmed faults are mended in turn, to see what lies behind them


@dataclass
class Failure:
    batch: Batch
    state: State
    measure: Measure


def check_forward(sides: Sides) -> bool:
    """Whether the outputs agree, perhaps after repairs, so that training can be compared."""
    report = sides.report
    expected = _probe(sides)
    matching = settle_pairing(sides, expected)
    if not matching.complete and _has_no_inference_mode(sides):
        matching = _try_training_mode(sides, matching)
    _choose_outputs(sides, matching)
    problems = unpaired(sides)
    report.checked["weights"] = f"{len(sides.links)} of the port's {len(sides.weights)} paired"

    failure, count = _first_failure(sides, recording=True)
    mode = "training mode, the graph's only one" if sides.forward_in_training else "inference"
    report.checked["forward"] = f"{mode}, {count} batches"
    if failure is None:
        report.layers = outline(sides, matching, None)
        report.findings += [*problems, *unseen_epsilons(sides)]
        return not problems
    del expected, matching
    for repairs in range(REPAIRS):
        divergence = locate(sides, sides.trace, failure, training=False)
        finding, repair = rules.explain_forward(divergence)
        finding.error = (
            failure.measure.relative(failure.measure.error)
            if finding.error is None
            else finding.error
        )
        report.layers = report.layers or outline(sides, divergence.matching, finding)
        if problems and _meets_unpaired_weight(sides, divergence, finding):
            break
        report.findings.append(finding)
        if repair is None or problems or repairs == REPAIRS - 1:
            break
        sides.undo.enter_context(repair)
        sides.trace = sides.trace_forward()
        failure, _ = _first_failure(sides, recording=False)
        if failure is None:
            report.checked["forward"] += "; later stages with the fixes applied"
            return True
    report.findings += problems
    return False


def locate(sides: Sides, trace: Trace, failure: Failure, *, training: bool) -> Divergence:
    expected = Expected(sides, failure.batch, failure.state, training=training)
    result = sides.run_port(trace, failure.batch, failure.state)
    sides.load(failure.state)  # rules call layers again
    return Divergence(sides, Matching(expected, trace, result))


def _probe(sides: Sides) -> Expected:
    for batch, state in _trials(sides):
        expected = Expected(sides, batch, state, training=False)
        if finite(expected.values[name] for name in sides.outputs):
            return expected
    raise InputError(
        "the TF1 model gives NaN or infinity on every batch: pass real ones with --data"
    )


def _trials(sides: Sides) -> Iterator[tuple[Batch, State]]:
    changed = revealing(sides.state, sides.links)
    for number, style in enumerate(STYLES):
        if not sides.large or style != "uniform":
            yield sides.batch(number, style), changed
    for number, style in enumerate(STYLES[1:2] if sides.large else STYLES[:3], len(STYLES)):
        yield sides.batch(number, style), sides.state


def _has_no_inference_mode(sides: Sides) -> bool:
    flow = sides.program.flow
    nodes = [flow[name] for name in flow.upstream(sides.outputs)]
    if any(sides.program.dtype(tensor).is_bool for tensor in sides.feeds):
        return False
    by_batch = any(
        (node.op in FUSED_NORMS and node.attr["is_training"].b)
        or (
            node.op == "Mean"
            and "moments" in node.name
            and 0 in np.ravel(flow.constant(node.inputs[1]))
        )
        for node in nodes
    )
    return by_batch or (not sides.feeds and any(node.op in RANDOM for node in nodes))


def _try_training_mode(sides: Sides, inference: Matching) -> Matching:
    before = sides.trace, sides.choices
    sides.forward_in_training = True
    sides.trace = sides.trace_forward()
    sides.pair()
    matching = settle_pairing(sides, inference.expected)
    reached = [len({t for twins in m.twins.values() for t in twins}) for m in (inference, matching)]
    if reached[1] > reached[0]:
        sides.guess("the TF1 graph has no inference mode, so the port runs with training=True")
        return matching
    sides.forward_in_training, sides.trace = False, before[0]
    sides.pair()
    sides.choose(before[1])
    return inference


def _choose_outputs(sides: Sides, matching: Matching) -> None:
    """For each output of the port, the candidate that it equals or, failing that, resembles."""
    trace, values, flow = sides.trace, matching.expected.values, sides.program.flow
    given = sides.options.output is not None
    if given and len(sides.outputs) != len(trace.outputs):
        raise InputError(
            f"the port has {len(trace.outputs)} outputs and --output names {len(sides.outputs)}"
        )
    candidates, chosen = [t for t in sides.outputs if t in values], []
    if len(candidates) < len(sides.outputs) and given:
        raise InputError("--output must name a tensor of floats that depends on the inputs")
    for name in trace.outputs if not given else ():
        head = trace.flow.origin(name, COPIES | RESHAPES).op

        def unlikeness(tensor: str, name: str = name, head: str = head) -> tuple[bool, ...]:
            theirs = flow.origin(tensor, COPIES | RESHAPES).op
            return (
                tensor not in matching.twins.get(name, ()),
                tensor in chosen,
                not reshapes(values[tensor].shape, matching.result[name].shape),
                (theirs in HEADS or head in HEADS) and theirs != head,
            )

        chosen.append(min(candidates, key=unlikeness))
    if not given:
        if len(set(chosen)) < len(chosen):
            raise InputError(
                f"the port has {len(chosen)} outputs: name TF1's with --output for each"
            )
        sides.guess(f"--output {' --output '.join(chosen)}")
        sides.outputs = chosen


def _first_failure(sides: Sides, *, recording: bool) -> tuple[Failure | None, int]:
    """The batch that shows a fault most clearly, and how many batches were compared."""
    outputs, failures, count = Outputs(sides, sides.trace), [], 0

    tally = Tally(sides.report)

    def run(batch: Batch, state: State) -> tuple[list[Array], list[Array]]:
        tf1 = sides.run_tf1(outputs.fetches, batch, state, training=False)
        return outputs.of(tf1, 0), outputs.of(sides.run_port(sides.trace, batch, state), 1)

    def judge(batch: Batch, state: State) -> list[Measure] | None:
        tf1, port = run(batch, state)
        if not finite(tf1):
            return None
        measures = list(map(compare, tf1, port))
        if not sides.large or not all(measure.passes for measure in measures):
            moved = run(batch, jitter(state, sides.links, ROUNDING, batch.seed))
            for measure, *values in zip(measures, tf1, moved[0], port, moved[1], strict=True):
                measure.floor = noise_floor(*values)
        return measures

    for batch, state in _trials(sides):
        if (measures := judge(batch, state)) is None:
            continue
        for attempt in range(1, 1 if failures else ATTEMPTS):
            if all(measure.passes for measure in measures):
                break
            again = judge(batch, jitter(state, sides.links, NUDGE, attempt))
            measures = again if again and all(m.passes for m in again) else measures
        count += 1
        if recording:
            tally.add("forward", dict(enumerate(measures)))
        worst = max(measures, key=lambda measure: measure.excess)
        if not all(measure.passes for measure in measures):
            failures.append(Failure(batch, state, worst))
            if sides.large or worst.excess > 1000:
                break
    return max(failures, key=lambda failure: failure.measure.excess, default=None), count


def _meets_unpaired_weight(sides: Sides, divergence: Divergence, finding: Finding) -> bool:
    taken, links = sides.pairing.taken, sides.pairing.links
    first = {node.name for node in divergence.tf1.telling(1)}
    alone = [w for w in sides.originals if w.required and w.name not in taken]
    layers = [sides.layer_of(i) for i in range(len(sides.weights)) if i not in links]
    blamed = {finding.layer, *(call.layer.name for call in divergence.suspects[:1])}
    named = finding.cause.startswith(rules.UNKNOWN)
    return (
        any(use.name in first for weight in alone for use in weight.uses)
        or any(
            layer is not None and layer.name in (blamed if named else {finding.layer})
            for layer in layers
        )
        or (named and bool(alone) and not layers)
    )

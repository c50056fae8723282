"""Derive the inference mode of a graph that has only its training mode."""

from copy import replace

import numpy as np

from tfparity.checking.rig import Rig
from tfparity.checking.setup.old import open_old
from tfparity.checking.setup.search import ported_weights
from tfparity.checking.setup.training import has_trained
from tfparity.checking.verdict import Verdict
from tfparity.graph import modes
from tfparity.graph.inference_form import Statistic, derive, random_ops, statistics
from tfparity.graph.noise import RANDOM


def with_inference_mode(rig: Rig, verdict: Verdict) -> Rig:
    """The port says which form is meant: keeping a part of training in inference is right too."""
    old, trace = rig.old, rig.trace
    runner, outputs = old.runner, old.ends.outputs
    if not (old.trainings or runner.model.trains) or modes.switches(runner, outputs):
        return rig
    moving, sites = statistics(runner, outputs), random_ops(runner.flow, outputs)
    if losses := [training.loss for training in old.trainings if training.loss]:
        trained_with = runner.flow.upstream(losses)
        sites = [site for site in sites if site.name in trained_with]
    if not moving and not sites:
        return rig

    reads_moving = any(weight.role in ("mean", "variance") for weight in ported_weights(rig))
    draws = {kind in ("uniform", "bits") for kind in trace.draws}
    silent = [site for site in sites if (RANDOM[site.op] == "uniform") not in draws]
    notes = []
    if moving and _never_updated(rig, moving):
        notes.append("the batch's statistics, since training never updated the moving ones")
        moving = []
    elif moving:
        notes.append("the moving statistics" if reads_moving else "the batch's statistics")
        moving = moving if reads_moving else []
    for uniform, name in ((True, "dropout"), (False, "noise")):
        if any((RANDOM[site.op] == "uniform") == uniform for site in sites):
            notes.append(f"{name}, as in training" if uniform in draws else f"no {name}")
    verdict.guess(
        f"the graph was saved in training mode; inference is checked with {' and '.join(notes)}"
    )
    if not moving and not silent:
        return rig
    graph_def, form = derive(runner, outputs, moving, silent)
    runner = runner.with_graph(graph_def)
    old = open_old(
        runner,
        rig.options,
        rig.port.undo,
        trained=rig.port.weights * rig.port.code.compiled,
        ends=old.ends,
    )
    generator = replace(rig.setup.generator, runner=runner)
    return replace(rig, old=replace(old, inference=form)).using(generator=generator)


def _never_updated(rig: Rig, moving: list[Statistic]) -> bool:
    old = rig.old
    if not all(np.isin(old.runner.model.values[s.variable], (0, 1)).all() for s in moving):
        return False
    return any(has_trained(rig, training) for training in old.trainings)

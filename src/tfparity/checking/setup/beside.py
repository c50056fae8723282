"""The writes that the old script may have run beside its train op."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from copy import replace
from dataclasses import dataclass, field

import numpy as np

from tfparity.checking.rig import Rig
from tfparity.checking.setup.training import has_trained
from tfparity.checking.verdict import Gap
from tfparity.graph.endpoints import placeholders
from tfparity.graph.flow import node_name
from tfparity.graph.writes import Write, writes_beside


@dataclass(frozen=True)
class Beside:
    together: list[str] = field(default_factory=list)  # in the same run as the train op
    afterwards: list[list[str]] = field(default_factory=list)  # in runs of their own
    gaps: list[Gap] = field(default_factory=list)  # for the updates that are taken not to run
    notes: list[str] = field(default_factory=list)


def ways_beside(rig: Rig, data: list[str]) -> Iterator[Beside]:
    """First with every update run, and with no copy. Writes of one sort run, or not, together."""
    runner, training = rig.old.runner, rig.old.training
    if training is None:
        yield Beside()
        return
    run = [*training.targets, *training.loose_updates, *rig.setup.outputs]
    idle = [*map(node_name, runner.model.collections.get("update_ops", ()))]
    others = runner.flow.needed(name for each in rig.old.trainings for name in each.targets)
    writes = writes_beside(runner, run, data, rig.old.weights)
    writes = [w for w in writes if w.node.name not in others and w.node.name not in idle]
    writes = [replace(w, kind="unused update") if _never_ran(rig, w) else w for w in writes]
    named = _named(rig, writes)

    fed = {*data, *rig.setup.train_feeds, *rig.setup.row_counts}
    sorts: dict[str, list[Write]] = defaultdict(list)
    for write in writes:
        reads = itertools.chain(*placeholders(runner, [write.node.name]))
        runs = all(t in fed or runner.flow[t].op != "Placeholder" for t in reads)
        if runs and write.kind == "update":
            single = not runner.flow[write.variable].declared_shape
            trained = write.variable in training.variables
            sorts["weights" if trained else "numbers" if single else "state"].append(write)
        elif runs and write.kind == "copy" and write.variable not in training.variables:
            sorts["copies"].append(write)

    choices = [(False, True) if sort == "copies" else (True, False) for sort in sorts]
    for choice in itertools.product(*choices):
        chosen = [w for group in itertools.compress(sorts.values(), choice) for w in group]
        chosen.sort(key=writes.index)
        gaps = [_gap(write) for write in writes if write.kind == "update" and write not in chosen]
        early = [w for w in chosen if w.reads_data and w.variable not in training.variables]
        for together in [early, []] if early else [[]]:
            later = [write for write in chosen if write not in together]
            notes = [*_ran(together, "beside"), *_ran(later, "after"), *named]
            yield Beside([write.node.name for write in together], _in_runs(later), gaps, notes)


def _never_ran(rig: Rig, write: Write) -> bool:
    """The model has trained, and what the write would have moved still has its first value."""
    old, name = rig.old, write.variable
    assert old.training is not None
    if write.kind != "update" or not write.reads_data or name in old.training.variables:
        return False
    start = old.runner.initial_values([name]).get(name)
    untouched = start is not None and not np.ptp(start) and np.array_equal(start, old.state[name])
    return untouched and has_trained(rig, old.training)


def _in_runs(writes: list[Write]) -> list[list[str]]:
    """Writes of one variable follow each other."""
    runs: dict[int, list[str]] = defaultdict(list)
    seen: Counter[str] = Counter()
    for write in writes:
        runs[seen[write.variable]].append(write.node.name)
        seen[write.variable] += 1
    return list(runs.values())


def _gap(write: Write) -> Gap:
    what = f"TF1 has an update of {write.variable} outside its train op, and the port does not"
    needs = "do it in the port's step; if the old script did not run it at each step, pass --accept"
    return Gap("state", write.node.name, what, f"{needs} {write.node.name}")


def _some(names: list[str]) -> str:
    return names[0] + (f" and {len(names) - 1} more" if names[1:] else "")


def _ran(writes: list[Write], when: str) -> list[str]:
    names = [write.node.name for write in writes]
    return [f"TF1 ran {_some(names)} {when} its train op, at each step"] if writes else []


def _named(rig: Rig, writes: list[Write]) -> list[str]:
    """The writes that are no part of a step."""
    assert rig.old.training is not None
    kinds: dict[str, list[str]] = defaultdict(list)
    for each in rig.old.trainings:
        kinds["train op"] += [t for t in each.targets[:1] if t not in rig.old.training.targets]
    for write in (write for write in writes if write.kind != "update"):
        kinds[write.kind].append(write.node.name)
    return [
        f"not checked, as no part of the step: the {kind} {_some(names)}"
        for kind, names in kinds.items()
        if names
    ]

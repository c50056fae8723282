"""Check mutants of an old model against its right port.

python -m tests.mutation.trials [--each N] [--seed S] [MODEL...]

A model is a name of the corpus, by default each, or a folder that `tfparity port` wrote, with a
`flags.json` that holds `tf1_model` and the other arguments of `check`.
"""

import argparse
import json
import zlib
from collections import Counter
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np

from tests.corpus.cases import ARCHITECTURES, Case
from tests.mutation.mutants import mutant
from tests.mutation.oracle import difference
from tfparity.checking.options import Options
from tfparity.checking.report import Finding
from tfparity.errors import InputError
from tfparity.sources.files import read_model
from tfparity.tasks.check import compared


def outcomes(case, count, seed):
    """Each change, and "different", "unproven", "crashed", "harmless" or "SURVIVED"."""
    options = Options(**case.options)
    random = np.random.default_rng([seed, zlib.crc32(case.name.encode())])
    with compared(read_model(case.model), case.build, options) as (report, rig, lockstep):
        assert report.equivalent, report
        trainings = lockstep.optimizers.trainings if lockstep else []
        targets = [target for training in trainings for target in training.targets]
        mutants = [mutant(rig, targets, random) for _ in range(count)]
        training_rig = lockstep.rig if targets else None
    for model, words in mutants:
        try:
            with undiagnosed(), compared(model, case.build, options) as (result, _, _):
                status = result.status
        except InputError:
            status = 2
        except Exception as error:  # the command exits with 2 here as well, but it is our fault
            yield f"{words} ({error!r})", "crashed"
            continue
        if status:
            yield words, ("different", "unproven")[status - 1]
        elif where := difference(rig, training_rig, targets, model, report.left_out):
            yield f"{words} (differs in {where})", "SURVIVED"
        else:
            yield words, "harmless"


def undiagnosed():
    """The verdict is reached before any cause is looked for, and that search takes the longest."""
    finding = Finding("forward", None, "not looked for", "")
    return mock.patch.multiple(
        "tfparity.tasks.check",
        explain=lambda *_: [finding],
        explain_outputs=lambda *_, **__: SimpleNamespace(finding=finding, layers=[], repair=None),
    )


def ported(folder):
    options = json.loads((folder / "flags.json").read_text())
    return Case(folder.name, Path(options.pop("tf1_model")), f"{folder}/model.py:build", options)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("models", nargs="*", default=list(ARCHITECTURES))
    parser.add_argument("--each", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    arguments, totals = parser.parse_args(), Counter()
    for name in arguments.models:
        case = ARCHITECTURES.get(name) or ported(Path(name))
        for words, outcome in outcomes(case, arguments.each, arguments.seed):
            totals[outcome] += 1
            print(outcome, case.name, words, flush=True)
    print(dict(totals))

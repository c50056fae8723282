"""The tables of docs/speed.md on saved models and their ports."""

from statistics import geometric_mean

from bench.pages import table
from bench.real_models import REAL_MODELS

RATIO = "times_the_trainer"
STEP, SHORT = "test_real_step", "test_real_short_job"
COLUMNS = {
    "step, over the Session": lambda runs: min(
        runs[STEP, k][RATIO] for k in ("session", "in_graph")
    ),
    "step, over `fit`": lambda runs: runs[STEP, "fit"][RATIO],
    "short job, over `fit`": lambda runs: (
        runs[SHORT, "fit"]["seconds"] / runs[SHORT, "trainer"]["seconds"]
    ),
    "one row, over the Session": lambda runs: runs["one", "session"][RATIO],
    "large batch, over the Session": lambda runs: runs["large", "session"][RATIO],
    "memory, as a multiple of `fit`'s": lambda runs: (
        peak(runs[STEP, "trainer"]) / peak(runs[STEP, "fit"])
    ),
}


def peak(run):
    return run["device_peak_bytes"] or run["peak_bytes"]


def figure(column, runs):
    """None where the run left a case out, or the system does not tell the memory."""
    try:
        return column(runs)
    except KeyError, TypeError:
        return None


def ratios(models):
    figures = {name: [figure(c, runs) for c in COLUMNS.values()] for name, runs in models.items()}
    rows = [
        [f"{name} ({REAL_MODELS[name].family})", *(f"{x:.2f}" if x else "" for x in row)]
        for name, row in figures.items()
    ]
    columns = zip(*figures.values(), strict=True)
    means = [f"**{geometric_mean(column):.2f}**" if all(column) else "" for column in columns]
    return table(["model", *COLUMNS], [*rows, ["**geometric mean**", *means]])


def sections(devices, cpu):
    for device, models in devices.items():
        runs = [run for by_case in models.values() for run in by_case.values()]
        yield f"## Saved models: {cpu if 'CPU' in device else runs[0]['device_name']}"
        yield "Each figure but the last says how many times as fast the trainer is."
        for held_out, title in [(False, "Used in tuning"), (True, "Held out")]:
            chosen = {n: runs for n, runs in models.items() if REAL_MODELS[n].held_out == held_out}
            if chosen:
                yield f"### {title}\n\n{ratios(chosen)}"

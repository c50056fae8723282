"""Turn a benchmark run into the tables and the chart of docs/speed.md.

Usage: python -m bench.report RESULTS.json
"""

import json
import sys
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean

from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, NullFormatter

from bench import real_report
from bench.entries import ENTRIES
from bench.pages import DOCS, fill, table
from tfparity.pairs.catalogue import PAIRS

RATIO = "times_the_trainer"
CHARTED = ["session", "fit", "torch", "jax_scan"]


def read(path):
    """The machine, and the runs by device, by (model, batch size) and by contestant.

    The runs of real models come apart: by device, by model, and by (task, contestant).
    """
    results = json.loads(Path(path).read_text())
    devices = defaultdict(lambda: defaultdict(dict))
    real = defaultdict(lambda: defaultdict(dict))
    for run in results["benchmarks"]:
        params = run["params"]
        entry = run["extra_info"] | {"seconds": run["stats"]["median"]}
        if (test := run["name"].partition("[")[0]) == "test_training_step":
            devices[params["device"]][params["name"], params["batch_size"]][params["key"]] = entry
        else:
            real[params["device"]][params["name"]][params.get("size", test), params["key"]] = entry
    return results["machine_info"], devices, real


def by_contestant(cases, cell):
    keys = [key for key in ENTRIES if any(key in runs for runs in cases.values())]
    rows = [
        [f"{name} ({batch_size})", *(cell(runs[key]) if key in runs else "" for key in keys)]
        for (name, batch_size), runs in cases.items()
    ]
    return table(["model (batch)", *(ENTRIES[key].title for key in keys)], rows)


def speedups(cases):
    rows, ratios = [], []
    for (name, batch_size), runs in cases.items():
        rival = min((key for key in runs if ENTRIES[key].peer), key=lambda k: runs[k][RATIO])
        ratios.append([runs[key][RATIO] for key in ["session", "fit", rival]])
        cells = [f"{ratio:.2f}" for ratio in ratios[-1]]
        rows.append([f"{name} ({batch_size})", *cells, ENTRIES[rival].title])
    means = [f"**{geometric_mean(column):.2f}**" for column in zip(*ratios, strict=True)]
    heading = ["model (batch)", "over Session", "over `fit`", "over the fastest peer", "which is"]
    return table(heading, [*rows, ["**geometric mean**", *means, ""]])


def device_sections(cases):
    recipe = {case: runs for case, runs in cases.items() if case[1] == PAIRS[case[0]].batch_size}
    large = {case: runs for case, runs in cases.items() if case not in recipe}

    def megabytes(run):
        peak = run["device_peak_bytes"] or run["peak_bytes"]
        return f"{peak / 1e6:,.0f}" if peak else ""

    return {
        "How many times as fast the trainer is, at the recipe's batch size": speedups(recipe),
        **({"The same at a large batch size": speedups(large)} if large else {}),
        "Microseconds per step": by_contestant(cases, lambda run: f"{run['seconds'] * 1e6:,.0f}"),
        "Seconds to trace and compile": by_contestant(
            recipe, lambda run: f"{run['compile_seconds']:.2f}"
        ),
        "Peak memory in MB": by_contestant(cases, megabytes),
    }, recipe


def chart(cases, path):
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    for key, marker in zip(CHARTED, "os^D", strict=True):
        if ratios := {name: runs[key][RATIO] for (name, _), runs in cases.items() if key in runs}:
            axes.plot([*ratios.values()], [*ratios], marker, label=ENTRIES[key].title)
    axes.axvline(1, color="black", label="Trainer")
    axes.set(xscale="log", xlabel="time per step, as a multiple of the trainer's")
    axes.set_xticks([1, 2, 5, 10, 20, 50])
    axes.xaxis.set(major_formatter=FormatStrFormatter("%g"), minor_formatter=NullFormatter())
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=5, frameon=False)
    figure.savefig(path, dpi=110)


def main(path):
    machine, devices, real = read(path)
    cpu = f"{machine['cpu']['brand_raw']}, {machine['cpu']['count']} cores"
    if real:
        fill("speed.md", "real models", *real_report.sections(real, cpu))
    if not devices:
        return
    parts = []
    for device, cases in devices.items():
        runs = [run for by_key in cases.values() for run in by_key.values()]
        versions = {name: number for run in runs for name, number in run["versions"].items()}
        title = cpu if "CPU" in device else runs[0]["device_name"]
        sections, recipe = device_sections(cases)
        image = f"speed-{device[1:].replace(':', '').lower()}.png"
        chart(recipe, DOCS / image)
        parts += [
            f"## The pairs: {title}",
            ", ".join(f"{name} {versions[name]}" for name in sorted(versions))
            + "; TF32 is off for every contestant.",
            f"![Each peer's step time as a multiple of the trainer's]({image})",
            *(f"### {heading}\n\n{body}" for heading, body in sections.items()),
        ]
    if not any("GPU" in device for device in devices):
        parts.append("**There are no GPU figures: this run had no GPU.**")
    fill("speed.md", "results", *parts)


if __name__ == "__main__":
    main(sys.argv[1])

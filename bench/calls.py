"""Time `inspect`, `check`, `convert` and `port` from Python, with TensorFlow already imported.

Usage: python -m bench.calls [--profile] [NAME...]   # "example", or a key of `RESNETS`
"""

import cProfile
import pstats
import runpy
import sys
import time
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

import tfparity
from bench import checked_ports
from bench.pages import fill, table
from tests.checking import resnet_tf1

TITLES = {"example": "the worked example", "resnet_50": "ResNet-50"}


def calls(name, folder):
    if name == "example":
        saved, build = "examples/checkpoint", runpy.run_path("examples/port.py")["build"]
    else:
        saved, build = str(folder / name), getattr(checked_ports, name)
        resnet_tf1.save(saved, **checked_ports.RESNETS[name])
    return {
        "inspect": lambda: tfparity.inspect(saved),
        "check": lambda: tfparity.check(saved, build),
        "convert": lambda: tfparity.convert(saved, build, folder / f"{name}.keras"),
        "port": lambda: tfparity.port(saved, folder / f"{name}_port"),
    }


def seconds(call, profiled):
    with cProfile.Profile() if profiled else nullcontext() as profile:
        started = time.perf_counter()
        call()
        taken = time.perf_counter() - started
    if profiled:
        pstats.Stats(profile).sort_stats("cumulative").print_stats("tfparity", 25)
    return f"{taken:.1f}"


def main(*words):
    names, profiled = [word for word in words if word != "--profile"], "--profile" in words
    rows = []
    with TemporaryDirectory() as folder:
        for name in names or TITLES:
            made = calls(name, Path(folder))
            rows.append([TITLES.get(name, name), *(seconds(c, profiled) for c in made.values())])
            print(*rows[-1], flush=True)
    if not words:
        fill("speed.md", "calls", table(["model", *(f"`{call}`" for call in made)], rows))


if __name__ == "__main__":
    main(*sys.argv[1:])

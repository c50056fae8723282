"""Time a `tfparity` command from outside, as a user would."""

import json
import os
import subprocess
import sys
import time
from typing import NamedTuple


class Timed(NamedTuple):
    seconds: float
    megabytes: float
    result: dict


def timed(*words):
    command = [sys.executable, "-m", "tfparity", *map(str, words), "--json"]
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        result = json.load(process.stdout)
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    assert status == 0, f"{command} failed: {result}"
    print(f"{seconds:6.1f} s ", *words, flush=True)
    unit = 1 if sys.platform == "darwin" else 1024
    return Timed(seconds, usage.ru_maxrss * unit / 1e6, result)

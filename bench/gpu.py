"""On a machine with a GPU: run the tests that take a device and the benchmark; write the page.

Usage: python -m bench.gpu
"""

import subprocess
import sys

from bench.worker import ROOT

RESULTS = ".benchmarks/results.json"
COMMANDS = [
    ["pytest", "--require-gpu"],
    ["bench.environments"],
    ["pytest", "--require-gpu", "--benchmark-only", f"--benchmark-json={RESULTS}"],
    ["bench.report", RESULTS],
]

if __name__ == "__main__":
    for command in COMMANDS:
        if status := subprocess.run([sys.executable, "-m", *command], cwd=ROOT).returncode:
            sys.exit(status)

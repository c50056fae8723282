"""Give each peer an environment of its own, with CUDA: they need other versions than TensorFlow.

Usage: python -m bench.environments [--dry-run]   # with --dry-run, only see that each resolves
"""

import subprocess
import sys
import venv

from bench.worker import ROOT

REQUIREMENTS = {"jax": ["jax[cuda13]>=0.12.2"], "torch": ["torch>=2.16", "numpy"]}


def main(*options):
    for name, requirements in REQUIREMENTS.items():
        folder = ROOT / ".benchmarks" / (name if not options else "resolving")
        venv.create(folder, clear=True, with_pip=True)
        command = [folder / "bin/python", "-m", "pip", "install", "--quiet", *options]
        subprocess.run([*command, *requirements], check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

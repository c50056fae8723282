"""Train both sides of every pair in full, and write their accuracies.

Usage: python -m bench.trainings
"""

from tempfile import TemporaryDirectory

from bench.pages import fill, table
from bench.process import timed
from tfparity.pairs.catalogue import PAIRS


def train(name, api):
    with TemporaryDirectory() as run:
        return timed("train", name, "--api", api, "--out", run)


def main():
    accuracies = []
    for name, pair in PAIRS.items():
        runs = [train(name, api) for api in ("tf1", "tf2")]
        reached = [f"{run.result['test_accuracy']:.4f}" for run in runs]
        accuracies.append([name, pair.data_set, str(pair.target_accuracy), *reached])
    fill("accuracy.md", "results", table(["model", "data", "to reach", "TF1", "TF2"], accuracies))


if __name__ == "__main__":
    main()

"""Train both sides of every pair in full, and write their accuracies and wall times.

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
    accuracies, times = [], []
    for name, pair in PAIRS.items():
        tf1, tf2 = runs = [train(name, api) for api in ("tf1", "tf2")]
        reached = [f"{run.result['test_accuracy']:.4f}" for run in runs]
        accuracies.append([name, pair.data_set, str(pair.target_accuracy), *reached])
        seconds = [f"{run.seconds:.1f}" for run in runs]
        ratio = f"{tf1.seconds / tf2.seconds:.2f}"
        times.append([name, f"{tf2.result['steps']:,}", *seconds, ratio])
    fill("accuracy.md", "results", table(["model", "data", "to reach", "TF1", "TF2"], accuracies))
    fill("speed.md", "trainings", table(["model", "steps", "TF1, s", "TF2, s", "ratio"], times))


if __name__ == "__main__":
    main()

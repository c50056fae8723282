"""Time each command on small and large inputs, and write the table of docs/speed.md.

Usage: python -m bench.commands
"""

import multiprocessing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from bench.pages import fill, table
from bench.process import timed
from tfparity.data.loading import load_data
from tfparity.data.options import DataOptions
from tfparity.pairs.catalogue import PAIRS

SMALL = ["examples/checkpoint", "examples/port.py:build"]
TABLES = {"long": (100_000, 20), "wide": (2_500, 800)}  # rows, and columns of numbers


def write_inputs(folder):
    from bench.checked_ports import RESNETS
    from tests.checking import resnet_tf1

    for name, shape in RESNETS.items():
        resnet_tf1.save(str(folder / name), **shape)

    mnist = load_data(PAIRS["mlp_dropout"], DataOptions(), 0, print)
    images, labels = (np.concatenate([a] * 10) for a in (mnist.train.inputs, mnist.train.labels))
    test = {"x_test": mnist.test.inputs, "y_test": mnist.test.labels}
    np.savez(folder / "tenfold.npz", x_train=images, y_train=labels, **test)
    (folder / "pictures").mkdir()
    for number, image in enumerate(mnist.test.inputs):
        Image.fromarray(image[..., 0]).save(folder / "pictures" / f"{number}.png")

    for name, shape in TABLES.items():
        numbers = np.random.default_rng(0).normal(size=shape)
        header = ",".join([*(f"x{column}" for column in range(shape[1])), "label"])
        rows = np.column_stack([numbers, numbers.sum(axis=1) > 0])
        np.savetxt(folder / f"{name}.csv", rows, "%.4g", ",", header=header, comments="")


def cases(folder):
    def resnet(name):
        return [folder / name, f"bench.checked_ports:{name}"]

    def port(name):
        return ["port", folder / name, "--out", folder / f"{name}_port"]

    def train(name, run, *options):
        return ["train", name, "--epochs", 1, "--out", folder / run, *options]

    def train_table(name):
        return train("titanic", name, "--data", folder / f"{name}.csv", "--label", "label")

    tenfold = ["--data", folder / "tenfold.npz"]
    return {
        "`compare`, all pairs": ["compare"],
        "`inspect`, the worked example": ["inspect", SMALL[0]],
        "`inspect`, ResNet-50": ["inspect", folder / "resnet_50"],
        "`check`, the worked example": ["check", *SMALL],
        "`check`, a narrow ResNet of 26 layers": ["check", *resnet("narrow_26")],
        "`check`, 50 layers": ["check", *resnet("narrow_50")],
        "`check`, 98 layers": ["check", *resnet("narrow_98")],
        "`check`, ResNet-50 at 224x224, with Adam": ["check", *resnet("resnet_50")],
        "`convert`, the worked example": ["convert", *SMALL, "--out", folder / "small.keras"],
        "`convert`, ResNet-50": ["convert", *resnet("resnet_50"), "--out", folder / "large.keras"],
        "`port`, the worked example": ["port", SMALL[0], "--out", folder / "small"],
        "`port`, a narrow ResNet of 26 layers": port("narrow_26"),
        "`port`, 98 layers": port("narrow_98"),
        "`port`, ResNet-50": port("resnet_50"),
        "`train mlp_dropout`, one epoch of MNIST": train("mlp_dropout", "once"),
        "`train mlp_dropout`, one of ten times MNIST": train("mlp_dropout", "ten", *tenfold),
        "`train titanic`, one of 100,000 rows of 20 numbers": train_table("long"),
        "`train titanic`, one of 2,500 rows of 800 numbers": train_table("wide"),
        "`train cnn`, one epoch": train("cnn", "cnn"),
        "`evaluate`, that run": ["evaluate", folder / "cnn"],
        "`predict`, one PNG file": ["predict", folder / "cnn", folder / "pictures" / "0.png"],
        "`predict`, 10,000 PNG files": ["predict", folder / "cnn", folder / "pictures"],
        "`export`": ["export", folder / "cnn", "--out", folder / "served"],
    }


def main():
    with TemporaryDirectory() as folder:
        # Elsewhere, since a child's peak memory starts from its parent's.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(write_inputs, [Path(folder)])
        runs = {title: timed(*words) for title, words in cases(Path(folder)).items()}
    rows = [[title, f"{run.seconds:.1f}", f"{run.megabytes:,.0f}"] for title, run in runs.items()]
    fill("speed.md", "commands", table(["command", "seconds", "MB"], rows))


if __name__ == "__main__":
    main()

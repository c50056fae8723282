"""Write the files in `bundled/` again: `python -m tfparity.data.make_bundled`.

It needs the whole of Fashion-MNIST, such as Debian's package `dataset-fashion-mnist`.
"""

import csv
import gzip
import struct
from pathlib import Path

import numpy as np

from tfparity.data.data_sets import DATA_SETS, locate
from tfparity.data.examples import Array
from tfparity.data.image_sources import find_readers
from tfparity.data.loading import BUNDLED

IMAGES_PER_CLASS = {"train": 320, "t10k": 100}
TABLE_ROWS = {"train.csv": 627, "eval.csv": 264}


def write_idx(path: Path, values: Array) -> None:
    header = struct.pack(f">HBB{values.ndim}I", 0, 0x08, values.ndim, *values.shape)
    raw = header + values.astype(np.uint8).tobytes()
    path.write_bytes(gzip.compress(raw, mtime=0) if path.suffix == ".gz" else raw)


def write_images(source: Path, folder: Path) -> None:
    """The first images of each class, in their original order."""
    readers = find_readers(source, None, print)
    for part, found in [("train", readers.train()), ("t10k", readers.for_testing())]:
        firsts = [np.flatnonzero(found.labels == n)[: IMAGES_PER_CLASS[part]] for n in range(10)]
        rows = np.sort(np.concatenate(firsts))
        images = found.images.read(rows, (28, 28, 1))[..., 0]
        write_idx(folder / f"{part}-images-idx3-ubyte.gz", images)
        write_idx(folder / f"{part}-labels-idx1-ubyte.gz", found.labels[rows])


def invent_passenger(random: np.random.RandomState) -> dict[str, object]:
    """Sex, class, age and family size set the odds of survival; the rest only correlates."""
    female, rank = random.rand() < 0.4, random.choice(3, p=[0.25, 0.25, 0.5])
    age = max(1, round(random.normal(38 - 6 * rank, 13)))
    siblings, parents = random.poisson(0.55), random.poisson(0.4)
    odds = 0.4 + 4.5 * female - 1.8 * rank - 0.06 * (age - 30) - 1.5 * (siblings + parents > 2)
    has_deck = random.rand() < [0.8, 0.2, 0.05][rank]
    return {
        "survived": int(odds + random.logistic() > 0),
        "sex": "female" if female else "male",
        "age": "?" if random.rand() < 0.04 else age,
        "n_siblings_spouses": siblings,
        "parch": parents,
        "fare": round(random.lognormal([4.1, 2.9, 2.3][rank], 0.45), 2),
        "class": ["First", "Second", "Third"][rank],
        "deck": random.choice(list("ABCDEFG")) if has_deck else "unknown",
        "embark_town": random.choice(
            ["Southampton", "Cherbourg", "Queenstown", "unknown"], p=[0.7, 0.18, 0.1, 0.02]
        ),
        "alone": "n" if siblings + parents else "y",
    }


def write_tables(folder: Path) -> None:
    random = np.random.RandomState(0)
    for name, count in TABLE_ROWS.items():
        rows = [invent_passenger(random) for _ in range(count)]
        with (folder / name).open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)


if __name__ == "__main__":
    write_images(locate(DATA_SETS["fashion-mnist"], print), BUNDLED)
    write_tables(BUNDLED)

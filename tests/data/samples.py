"""Small data of every kind that the readers take."""

import numpy as np
from PIL import Image

from tfparity.data.loading import load_data
from tfparity.data.options import DataOptions
from tfparity.pairs.catalogue import PAIRS


def load(path, name=None, seed=0, **options):
    """The data, and the notes that reading it gave."""
    notes = []
    pair = PAIRS[name or ("titanic" if str(path).lower().endswith(".csv") else "mlp_shallow")]
    return load_data(pair, DataOptions(data=path, **options), seed, notes.append), notes


def stripes(count, side=6, classes=3, seed=0):
    """Noisy grey images with one bright row, whose place is the label."""
    labels = np.arange(count) % classes
    images = np.random.RandomState(seed).randint(0, 120, (count, side, side)).astype(np.uint8)
    images[np.arange(count), labels] += 130
    return images, labels


def write_npz(path, count=60, **shape):
    images, labels = stripes(count, **shape)
    np.savez(path, images=images, labels=labels)
    return path


def write_class_folders(root, count=30, names=("ant", "bee", "cat"), **shape):
    images, labels = stripes(count, classes=len(names), **shape)
    for row, (image, label) in enumerate(zip(images, labels, strict=True)):
        (root / names[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(root / names[label] / f"{row:03}.png")
    return root


def fruit_rows(count=60):
    """A header and rows in which the colour gives the kind away."""
    random = np.random.RandomState(0)
    rows = [["Weight (g)", "colour", "kind", "seeds", "origin"]]
    for row in range(count):
        colour, kind = [("red", "apple"), ("yellow", "banana"), ("green", "pêche")][row % 3]
        origin = random.choice(["España", "Perú", "Côte d'Ivoire"])
        rows.append([f"{random.uniform(80, 200):.1f}", colour, kind, str(row % 5), str(origin)])
    return rows


def as_text(rows, delimiter=",", end="\n"):
    return "".join(delimiter.join(row) + end for row in rows)


def write_table(path, rows=None):
    path.write_bytes(as_text(rows or fruit_rows()).encode())
    return path

"""Inputs and states that follow from a seed, the same in every NumPy. Runs on Python 3.7.

The golden files were recorded from these, so a change here calls for `tox -e golden`.
"""

import numpy as np

TEXTURES = ("smooth", "ties", "zeros", "blank", "saturating")


def plain_layout(table, convolutional, sequential=False):
    """Small, with no two sizes alike, and with every kind of column."""
    if table:
        numbers = {"k2": (0.5, 2.0), "b": (-1.0, 0.5)}
        categories = {"k": ["y", "x", "z"], "a": ["no", "yes"]}
        return {"numbers": numbers, "categories": categories, "classes": 2}
    height, width = (18, 23) if convolutional else (6, 4) if sequential else (3, 4)
    return {"input_shape": (height, width, 2), "classes": 5}


def numbers(random, shape, texture):
    values = random.uniform(size=shape)
    return {
        "smooth": values,
        "ties": np.round(values**4),  # mostly zeros, so that patches repeat and pooling meets ties
        "zeros": values * (random.uniform(size=shape) < 0.5),
        "blank": values * 0,
        "saturating": (values - 0.25) * 255,
    }[texture]


def inputs(random, arguments, rows, dtype, texture="smooth"):
    """Images, or a table with missing numbers and with missing and unknown categories."""
    if "input_shape" in arguments:
        return numbers(random, (rows, *arguments["input_shape"]), texture).astype(dtype)
    columns = {}
    for name in arguments["numbers"]:
        missing = random.uniform(size=rows) < 0.2
        columns[name] = np.where(missing, np.nan, numbers(random, rows, texture)).astype(np.float32)
    for name, vocabulary in arguments["categories"].items():
        choices = np.array([*vocabulary, *vocabulary, "", "never seen"], object)
        columns[name] = choices[random.randint(len(choices), size=rows)]
    return columns


def batch(random, arguments, rows, dtype, texture="smooth", padded=False):
    labels = random.randint(arguments["classes"], size=rows).astype(np.int32)
    drawn = inputs(random, arguments, rows, dtype, texture)
    return (with_blank_rows(random, drawn) if padded else drawn), labels


def with_blank_rows(random, images):
    """Sequences of every length. A blank row before the end is not padding."""
    count, height = images.shape[:2]
    within = np.arange(height) <= random.randint(height, size=(count, 1))
    inked = within & (random.uniform(size=(count, height)) < 0.8)
    return images * inked[:, :, None, None]


def state(random, fresh, warm=False, biased=True):
    """A fresh state with other weights and statistics, no two alike.

    `warm` also fills the optimizer's slots. Without `biased`, a blank input meets ReLU at zero.
    """
    drawn = {}
    for name, value in sorted(fresh.items()):
        owner, _, kind = name.rpartition("/")
        if owner in fresh:
            new = random.uniform(0.01, 0.02, value.shape) if warm else value
        elif kind == "kernel":
            new = random.normal(size=value.shape) * (value.shape[-1] / value.size) ** 0.5
        elif kind in ("gamma", "moving_variance"):
            new = random.uniform(0.5, 1.5, value.shape)
        elif owner:
            new = random.normal(size=value.shape) * 0.2 * (biased or kind != "bias")
        else:
            new = value
        drawn[name] = np.array(new, value.dtype)
    return drawn

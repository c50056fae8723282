"""What hypothesis draws: the data's layout, which fixes the graph, and the values that fill it."""

import functools

import keras
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.properties import draws
from tests.properties.draws import TEXTURES
from tests.properties.twins import Case

# Chosen so that their order changes once TF1 has appended "_indicator" to a category's name.
COLUMNS = ("k2", "k", "b", "K", "a_z", "a", "fare")


@st.composite
def _tables(draw, dtype):
    names = draw(st.lists(st.sampled_from(COLUMNS), min_size=1, unique=True))
    split = draw(st.integers(0, len(names)))
    # TF1's feature columns compute in float32, where only a power of two divides exactly.
    scales = st.sampled_from([1.0, 0.5, 4.0]) if dtype == "float64" else st.floats(0.5, 4)
    number = st.tuples(st.floats(-2, 2, width=16), scales)
    words = st.text("aAé 1", min_size=1, max_size=3)
    vocabulary = st.lists(words, min_size=1, max_size=4, unique=True)
    return {
        "numbers": {name: draw(number) for name in names[:split]},
        "categories": {name: draw(vocabulary) for name in names[split:]},
    }


@st.composite
def layouts(draw, pair):
    """Arguments for both sides. Three convolutions and two poolings need 18 pixels."""
    classes = {"classes": draw(st.integers(2, 12))}
    if pair.table:
        return draw(_tables(keras.config.floatx())) | classes
    side = st.integers(18, 23) if pair.convolutional else st.integers(1, 9)
    return {"input_shape": draw(st.tuples(side, side, st.integers(1, 3)))} | classes


def few_layouts(pair):
    """Layouts drawn once and shared by the tests, which fill each with many values."""
    return _few_layouts(pair, keras.config.floatx())


@functools.cache
def _few_layouts(pair, dtype):
    wanted = max(settings().max_examples // 10, 1)
    drawn = []

    @settings(max_examples=20 * wanted, phases=[Phase.generate])
    @given(layouts(pair))
    def collect(layout):
        drawn.append(layout)

    collect()
    return [plain_layout(pair), *drawn[-wanted:]]


def plain_layout(pair):
    return draws.plain_layout(pair.table, pair.convolutional, pair.sequential)


def smallest_layout(pair):
    if pair.table:
        return {"numbers": {}, "categories": {"k": ["a"]}, "classes": 2}
    side = 18 if pair.convolutional else 1
    return {"input_shape": (side, side, 1), "classes": 2}


def cases(pair, batches=1, textures=TEXTURES):
    rows = st.integers(1, 4 if pair.convolutional else 17)
    return st.builds(
        Case,
        seed=st.integers(0, 2**32 - 1),
        rows=st.tuples(*[rows] * batches),
        texture=st.sampled_from(textures),
        biased=st.booleans(),
    )


def training_cases(pair, batches=3):
    """On saturating inputs, plain SGD at a rate of 0.5 multiplies any rounding without bound."""
    return cases(pair, batches, [texture for texture in TEXTURES if texture != "saturating"])

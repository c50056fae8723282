"""Find how much larger one image must be than another, as in super-resolution."""

from collections.abc import Mapping, Sequence
from copy import replace

from tfparity.checking.samples.batches import Generator
from tfparity.errors import InputError
from tfparity.graph.flow import Array
from tfparity.graph.inputs import InputSpec
from tfparity.graph.runner import GraphRunner, State, TooSlowError

SCALES = (2, 4, 3, 8)


def in_proportion(
    runner: GraphRunner,
    specs: list[InputSpec],
    outputs: Sequence[str],
    feeds: Mapping[str, Array],
    state: State,
) -> list[InputSpec]:
    """`specs` with the first scales at which the graph runs, or as they are."""
    images = [spec for spec in specs if spec.shape and spec.shape[3:] and None in spec.shape[1:]]
    choices = [
        [replace(spec, scale=scale) if spec is image else spec for spec in specs]
        for scale in SCALES
        for image in reversed(images)
    ]
    for choice in [specs, *choices] if images[1:] else ():
        arrays = Generator(runner, choice).make(1, "normal", 0).inputs
        given = {spec.tensor: array for spec, array in zip(choice, arrays, strict=True)}
        try:
            runner.run(outputs, {**feeds, **given}, state)
        except TooSlowError:
            raise
        except InputError:
            continue
        return choice
    return specs

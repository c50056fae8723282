"""Labelled images, split and read at the size that the model takes."""

from dataclasses import replace

import numpy as np

from tfparity.data import limits
from tfparity.data.arrays import check_for_stray_label
from tfparity.data.examples import Array, Examples
from tfparity.data.image_sources import find_readers
from tfparity.data.loaded import Parts
from tfparity.data.pixels import Images, LabelledImages, Shape
from tfparity.data.request import Request
from tfparity.data.schema import ImageSchema
from tfparity.data.splits import check_classes
from tfparity.data.tones import Survey
from tfparity.data.wording import listed, quoted
from tfparity.errors import InputError


def load_images(request: Request, schema: ImageSchema | None) -> Parts:
    names = request.data_set.classes if request.data_set else None
    classes = schema.classes if schema else []
    read_train, read_test = find_readers(request.path, names, request.note, classes)
    if request.test_path:
        read_test = find_readers(request.test_path, names, request.note, classes).for_testing
    if request.test_only and read_test and schema:
        test = every_image(read_test(), schema)
        return Parts(test.take(slice(0)), test.take(slice(0)), test, schema)

    found = read_train()
    learns = schema is None
    if schema is None:
        present = [found.classes[place] for place in np.unique(found.labels)]
        check_classes(present, found.labels_path)
        check_for_stray_label(found)
        schema = ImageSchema(found.classes, _shape(found.images, request), found.numbered)
    labels = _labels(found, schema)
    split = request.split(labels, has_test=read_test is not None)
    if learns:
        schema = replace(schema, tones=Survey.of(found.images.toned(split.train)).tones())
    # One array in the order of the split, so that its three parts are views and not copies.
    rows = np.concatenate(split)
    examples = Examples(found.images.read(rows, schema.shape, schema.tones), labels[rows])
    first, second = len(split.train), len(split.train) + len(split.validation)
    test = every_image(read_test(), schema) if read_test else examples.take(slice(second, None))
    return Parts(examples.take(slice(first)), examples.take(slice(first, second)), test, schema)


def every_image(found: LabelledImages, schema: ImageSchema) -> Examples:
    labels = _labels(found, schema)
    return Examples(found.images.read(np.arange(len(labels)), schema.shape, schema.tones), labels)


def _labels(found: LabelledImages, schema: ImageSchema) -> Array:
    places = {name: place for place, name in enumerate(schema.classes)}
    if schema.numbered and not found.numbered:
        by_number = {str(place): place for place in places.values()}
        in_arrays = found.labels_path.is_file() and all(map(str.isdecimal, found.classes))
        places = by_number if in_arrays else by_number | places
    labels = np.array([places.get(name, -1) for name in found.classes], np.int32)[found.labels]
    if (labels < 0).any():
        row = labels.argmin()
        where = "" if found.labels_path.is_dir() else f" in row {row}"
        raise InputError(
            f"{found.labels_path} has the label {quoted(found.classes[found.labels[row]])}{where}, "
            f"out of range: the training classes are {listed(schema.classes)}"
        )
    return np.asarray(labels)


def _shape(images: Images, request: Request) -> Shape:
    shapes = np.array(images.shapes())
    if request.options.image_size is not None:
        height, width = request.options.image_size
    else:
        height, width = np.quantile(shapes[:, :2], 0.5, axis=0, method="lower").tolist()
        if (excess := max(height, width) / limits.LONGEST_DEFAULT_SIDE) > 1:
            height, width = max(1, round(height / excess)), max(1, round(width / excess))
        if resized := (shapes[:, :2] != (height, width)).any(axis=1).sum():
            which = "all" if resized == len(shapes) else f"{resized:,} of the"
            request.note(
                f"{images.path}: resized {which} images to {height}x{width}; --image-size sets "
                "another size"
            )
    size = f"{height}x{width}"
    if min(height, width) < 1 or height * width > limits.MOST_INPUT_PIXELS:
        raise InputError(
            f"--image-size {size} is outside the limits of 1 to {limits.MOST_INPUT_PIXELS:,} pixels"
        )
    shortest = limits.SHORTEST_CONVOLVED_SIDE
    if request.recipe.convolutional and min(height, width) < shortest:
        raise InputError(
            f"images of {size} are too small for the convolutions of {request.recipe.name}, which "
            f"need {shortest}x{shortest}. Pass --image-size {shortest} or more"
        )
    return height, width, int(shapes[:, 2].max())

"""From a recipe and the user's options to examples in memory."""

from pathlib import Path

import numpy as np

from tfparity.data.data_sets import DATA_SETS, locate
from tfparity.data.image_data import load_images
from tfparity.data.loaded import Data
from tfparity.data.options import DataOptions
from tfparity.data.recipe import Recipe
from tfparity.data.request import Request, check_options, existing
from tfparity.data.schema import ImageSchema, Schema, TableSchema
from tfparity.data.table_data import load_table
from tfparity.data.wording import Note, listed
from tfparity.errors import InputError

BUNDLED = Path(__file__).with_name("bundled")


def load_data(
    recipe: Recipe,
    options: DataOptions,
    seed: int,
    note: Note,
    *,
    schema: Schema | None = None,
    test_only: bool = False,
) -> Data:
    """The user's data or the recipe's whole data set. A given `schema` is applied, not learnt."""
    _check(recipe, options, seed)
    data_set = None if options.data else DATA_SETS[recipe.data_set]
    path = locate(data_set, note) if data_set else existing(options.data or "")
    request = Request(
        recipe, path, options, data_set, seed, recipe.validation_share, note, test_only
    )
    return _load(request, f"{data_set.title} in {path}" if data_set else str(path), schema)


def comparison_data(
    recipe: Recipe, options: DataOptions | None = None, seed: int = 0, note: Note = lambda _: None
) -> Data:
    """The user's data, or else the sample in the package. Neither has validation rows."""
    options = options or DataOptions()
    _check(recipe, options, seed)
    if options.data:
        path = existing(options.data)
        return _load(Request(recipe, path, options, None, seed, 0, note), str(path), None)
    data_set = DATA_SETS["titanic" if recipe.table else "fashion-mnist"]
    title = "a generated table in Titanic's schema" if recipe.table else "a Fashion-MNIST sample"
    # The gaps in our own table are no news to the user.
    request = Request(recipe, BUNDLED, options, data_set, seed, 0, lambda _: None)
    return _load(request, f"{title} from the package", None)


def _check(recipe: Recipe, options: DataOptions, seed: int) -> None:
    check_options(recipe, options)
    if options.data == "" or options.test_data == "":
        raise InputError("the path of the data is empty")
    if not 0 <= seed < 2**31:
        raise InputError(f"--seed must lie between 0 and {2**31 - 1}, not {seed}")


def _load(request: Request, title: str, schema: Schema | None) -> Data:
    if request.recipe.table:
        parts = load_table(request, schema if isinstance(schema, TableSchema) else None)
    else:
        parts = load_images(request, schema if isinstance(schema, ImageSchema) else None)
    counts = np.bincount(parts.train.labels)
    if schema is None and (lone := [parts.schema.classes[c] for c in np.flatnonzero(counts == 1)]):
        request.note(f"{request.path}: classes with a single training example: {listed(lone, 5)}")
    sizes = [
        f"{len(examples):,} {name}"
        for name, examples in zip(["training", "validation", "test"], parts[:3], strict=True)
        if len(examples)
    ]
    if request.test_path:
        title += f" and {request.test_path}"
    rows = "rows" if request.recipe.table else "images"
    return Data(*parts, description=f"{title} ({', '.join(sizes)} {rows})")

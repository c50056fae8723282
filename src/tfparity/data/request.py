"""A request for data, with its options checked."""

from dataclasses import dataclass
from pathlib import Path

from tfparity.data.data_sets import DataSet
from tfparity.data.examples import Array
from tfparity.data.options import TEST_SHARE, CsvFormat, DataOptions, flag
from tfparity.data.recipe import Recipe
from tfparity.data.splits import Split, split_rows
from tfparity.data.wording import Note
from tfparity.errors import InputError

CSV_OPTIONS = ("column_names", "delimiter", "decimal", "encoding")
TABLE_OPTIONS = (*CSV_OPTIONS, "label", "columns", "ignore", "categories")


@dataclass(frozen=True)
class Request:
    recipe: Recipe
    path: Path
    options: DataOptions
    data_set: DataSet | None  # if `path` holds a known one
    seed: int
    validation_share: float
    note: Note
    test_only: bool = False

    @property
    def test_path(self) -> Path | None:
        return existing(self.options.test_data) if self.options.test_data else None

    def split(self, labels: Array, *, has_test: bool) -> Split:
        if has_test and self.options.test_share:
            raise InputError("--test-share has no effect here, since there is test data")
        test_share = 0 if has_test else self.options.test_share or TEST_SHARE
        split = split_rows(labels, test_share, self.validation_share, self.seed, self.path)
        return Split(split.train[:0], split.train[:0], split.test) if self.test_only else split


def existing(path: str | Path) -> Path:
    if not (found := Path(path).expanduser()).exists():
        raise InputError(f"{found} does not exist")
    return found


def check_format(form: CsvFormat) -> None:
    if form.delimiter is not None and (len(form.delimiter) != 1 or form.delimiter in '"\r\n'):
        raise InputError(f"--delimiter must be one character, not {form.delimiter!r}")
    if form.decimal not in (None, ".", ","):
        raise InputError(f"--decimal must be '.' or ',', not {form.decimal!r}")
    try:
        "a".encode(form.encoding or "utf-8")
    except LookupError:
        raise InputError(f"--encoding {form.encoding} is not a known text encoding") from None


def check_options(recipe: Recipe, options: CsvFormat) -> None:
    """An option that cannot apply is refused, never ignored."""
    for name in ["image_size"] if recipe.table else TABLE_OPTIONS:
        if getattr(options, name, None) is not None:
            takes = "a table" if recipe.table else "images"
            raise InputError(f"{flag(name)} does not apply to {recipe.name}, which takes {takes}")
    check_format(options)
    if (share := getattr(options, "test_share", None)) is not None and not 0 < share < 1:
        raise InputError(f"--test-share must lie between 0 and 1, not {share}")

"""What a user can say about their data. Light enough for `--help` to import."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

TEST_SHARE = 0.2


@dataclass(frozen=True, kw_only=True)
class CsvFormat:
    """How a CSV file is written. What is `None` is taken from the file."""

    column_names: Sequence[str] | None = None  # for a file without a header
    delimiter: str | None = None
    decimal: str | None = None  # "." or ","
    encoding: str | None = None  # UTF-8 unless given


@dataclass(frozen=True, kw_only=True)
class DataOptions(CsvFormat):
    """Which data to learn from. Without `data`, it is the data set of the pair's recipe."""

    data: str | Path | None = None
    test_data: str | Path | None = None
    test_share: float | None = None  # held out when there is no test data
    image_size: Sequence[int] | None = None  # height, width
    label: str | None = None
    columns: Sequence[str] | None = None  # the only ones to learn from
    ignore: Sequence[str] | None = None
    categories: Sequence[str] | None = None  # columns to take as categories, exactly as written


def flag(field: str) -> str:
    """The command line's name for an option."""
    return "--" + field.replace("_", "-")


def as_options(data: DataOptions | str | Path | None) -> DataOptions:
    return data if isinstance(data, DataOptions) else DataOptions(data=data)

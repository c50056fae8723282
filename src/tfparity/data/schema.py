"""What is learnt from the training data, saved with a run and applied to every later input."""

from dataclasses import asdict, dataclass
from typing import Any, TypeAlias


@dataclass(frozen=True)
class ImageSchema:
    classes: list[str]
    shape: tuple[int, int, int]  # height, width, channels
    numbered: bool = False  # in labelled data, 0, 1, 2 and so on may stand for the classes

    @property
    def arguments(self) -> dict[str, Any]:
        """What `open_side` needs to know about the data."""
        return {"input_shape": self.shape, "classes": len(self.classes)}

    @property
    def features(self) -> int:
        return self.shape[0] * self.shape[1] * self.shape[2]


@dataclass(frozen=True)
class NumberColumn:
    name: str  # in the file
    key: str  # in the model
    mean: float  # replaces a missing value
    divisor: float


@dataclass(frozen=True)
class CategoryColumn:
    name: str
    key: str
    vocabulary: list[str]


@dataclass(frozen=True)
class TableSchema:
    classes: list[str]
    label: str
    numbers: list[NumberColumn]
    categories: list[CategoryColumn]

    @property
    def arguments(self) -> dict[str, Any]:
        """What `open_side` needs to know about the data."""
        return {
            "numbers": {column.key: (column.mean, column.divisor) for column in self.numbers},
            "categories": {column.key: column.vocabulary for column in self.categories},
            "classes": len(self.classes),
        }

    @property
    def columns(self) -> list[NumberColumn | CategoryColumn]:
        return [*self.numbers, *self.categories]

    @property
    def features(self) -> int:
        return len(self.numbers) + sum(len(column.vocabulary) for column in self.categories)


Schema: TypeAlias = ImageSchema | TableSchema


def schema_to_json(schema: Schema) -> dict[str, Any]:
    return {"kind": "images" if isinstance(schema, ImageSchema) else "table", **asdict(schema)}


def schema_from_json(saved: dict[str, Any]) -> Schema:
    if saved["kind"] == "images":
        height, width, channels = saved["shape"]
        return ImageSchema(saved["classes"], (height, width, channels), saved["numbered"])
    return TableSchema(
        saved["classes"],
        saved["label"],
        [NumberColumn(**column) for column in saved["numbers"]],
        [CategoryColumn(**column) for column in saved["categories"]],
    )

"""What is learnt from the training data, saved with a run and applied to every later input."""

from dataclasses import asdict, dataclass, field
from typing import Any

from tfparity.data.tones import Tones


@dataclass(frozen=True)
class ImageSchema:
    classes: list[str]
    shape: tuple[int, int, int]  # height, width, channels
    numbered: bool = False  # in labelled data, 0, 1, 2 and so on may stand for the classes
    tones: Tones = field(default_factory=Tones)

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
    centre: float = 0.0  # is subtracted first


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
    plain_spaces: bool = True  # any kind of space in a cell is read as the usual one

    @property
    def arguments(self) -> dict[str, Any]:
        """What `open_side` needs to know about the data."""
        centres = {column.key: column.centre for column in self.numbers if column.centre}
        return {
            "numbers": {column.key: (column.mean, column.divisor) for column in self.numbers},
            "categories": {column.key: column.vocabulary for column in self.categories},
            "classes": len(self.classes),
        } | ({"centres": centres} if centres else {})

    @property
    def columns(self) -> list[NumberColumn | CategoryColumn]:
        return [*self.numbers, *self.categories]

    @property
    def features(self) -> int:
        return len(self.numbers) + sum(len(column.vocabulary) for column in self.categories)


type Schema = ImageSchema | TableSchema


def schema_to_json(schema: Schema) -> dict[str, Any]:
    return {"kind": "images" if isinstance(schema, ImageSchema) else "table", **asdict(schema)}


def schema_from_json(saved: dict[str, Any]) -> Schema:
    """A key that format 1 lacks takes the value that reads the data as it was read then."""
    if saved["kind"] == "images":
        height, width, channels = saved["shape"]
        tones = Tones(**saved.get("tones", {}))
        return ImageSchema(saved["classes"], (height, width, channels), saved["numbered"], tones)
    return TableSchema(
        saved["classes"],
        saved["label"],
        [NumberColumn(**column) for column in saved["numbers"]],
        [CategoryColumn(**column) for column in saved["categories"]],
        saved.get("plain_spaces", False),
    )

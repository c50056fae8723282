"""What reading data needs to know about the model that will train on it."""

from typing import Protocol


class Recipe(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def data_set(self) -> str:
        """The one that is read unless the user gives data."""

    @property
    def validation_share(self) -> float: ...

    @property
    def table(self) -> bool: ...

    @property
    def convolutional(self) -> bool: ...

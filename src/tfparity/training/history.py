"""What `Trainer.fit` returns."""

from typing import Any

import keras


class History(dict[str, list[Any]]):
    """Each metric by epoch, with the attributes of the `History` that `model.fit` returns."""

    def __init__(self, recorded: keras.callbacks.History) -> None:
        super().__init__(recorded.history)
        self.history = dict(self)
        self.epoch, self.params, self.model = recorded.epoch, recorded.params, recorded.model

    def __getstate__(self) -> dict[str, Any]:
        """A copy or a pickle holds the numbers, and not the model."""
        return vars(self) | {"model": None}

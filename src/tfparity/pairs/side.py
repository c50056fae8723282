"""What the TF1 and the TF2 side of a pair have in common, for code that drives either."""

from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from tfparity.data.examples import Array, Examples, Inputs

type Api = Literal["tf1", "tf2"]

# Everything that training changes, under the names of a TF1 checkpoint: "logits/kernel", its
# slots "logits/kernel/Adam" and "logits/kernel/Adam_1", "global_step", and so on. Either side
# restores the other's.
type State = dict[str, Array]


class Scores(NamedTuple):
    """Means over rows."""

    loss: float
    accuracy: float


class Side(Protocol):
    def train(self, examples: Examples, order: Array, batch_size: int) -> Scores:
        """One step for each `batch_size` row numbers of `order`, and one for the remainder."""

    def predict(self, inputs: Inputs) -> Array:
        """Probabilities [rows, classes]."""

    def evaluate(self, examples: Examples) -> Scores: ...

    def state(self) -> State: ...

    def restore(self, state: State) -> None: ...

    def save(self, folder: Path) -> None:
        """Write the API's own format: `model.ckpt.*` from a Saver, or `model.keras`."""

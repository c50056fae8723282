"""Open either side of a pair. TensorFlow is imported only then."""

from collections.abc import Mapping
from typing import Any

from tfparity.pairs.catalogue import Pair
from tfparity.pairs.side import Api, Side


def open_side(pair: Pair, api: Api, arguments: Mapping[str, Any], seed: int) -> Side:
    """A freshly initialised side. `arguments` describe the data, as `Pair.tf2` lists them."""
    if api == "tf1":
        from tfparity.pairs.session_side import SessionSide

        return SessionSide(pair.tf1(**arguments, seed=seed))

    from tfparity.pairs.keras_side import KerasSide

    return KerasSide(pair.tf2(**arguments, seed=seed))

"""Feature columns: `indicator_column`, `embedding_column`, and the sums of a linear model."""

from typing import Any

import numpy as np

from tfparity.graph.simplify.literals import array_of
from tfparity.graph.simplify.stored import Stored
from tfparity.graph.simplify.values import Literal, Op, Value
from tfparity.model.blocks import Layer
from tfparity.model.context import Context
from tfparity.model.idioms.terms import array, number, peeled

COMBINERS = {"SparseSegmentMean": "mean", "SparseSegmentSum": "sum", "SparseSegmentSqrtN": "sqrtn"}
USUAL_HASH_KEY = 0xDECAFCAFFE
type Column = tuple[Layer, list[Value]]  # a categorical column, and its features


def indicator_column(op: Op, context: Context) -> Layer | None:
    match op:
        case Op("Sum", [Op("OneHot", [ids, Literal(count), Literal(1), Literal(0)]), _]):
            match ids:
                case Op("SparseToDense", [_, _, values, Literal(-1)]) if len(op.shape or ()) == 2:
                    found = _column(values, count)
                    return found and Layer("compat.IndicatorColumn", {"column": found[0]}, found[1])
        case Op("Reshape", [Op("OneHot", [ids, _, Literal(1), Literal(0)]), _], shape=[_, _]):
            found = _buckets(peeled(ids, ["Cast"]))
            return found and Layer("compat.IndicatorColumn", {"column": found[0]}, found[1])
    return None


def embedding_column(op: Op, context: Context) -> Layer | None:
    match peeled(op, ["Reshape"]):
        case Op("SelectV2", [_, zeros, Op(kind, [rows, *_])]) if (
            kind in COMBINERS and number(zeros) == 0
        ):
            pass
        case _:
            return None
    match rows:
        case Op("GatherV2", [embeddings, Op("Item", [Op("Unique", [filled])]), _]):
            table = array(embeddings)
        case _:
            return None
    match filled:
        case Op("Item", [Op("SparseFillEmptyRows", [_, Op("GatherV2", [values, *_]), *_])]):
            if table and len(op.shape or ()) == 2 and (found := _column(values, table.shape[0])):
                settings = {
                    "column": found[0],
                    "dimension": table.shape[1],
                    "combiner": COMBINERS[kind],
                }
                return Layer("compat.EmbeddingColumn", settings, found[1], {"embeddings": table})
    return None


def _column(ids: Value, count: int | None) -> Column | None:
    """The column that gives these ids. `count` is how many it has, if that is known."""
    match ids := peeled(ids, ["Cast"]):
        case Op("Item", [Op("SparseCross", given, {"hashed_output": True}) as cross]):
            sparse = cross.attrs["N"]
            keys = [_column(values, None) for values in given[sparse : 2 * sparse]]
            if None in keys or any(len(key[1]) > 1 for key in keys if key):
                return None
            named = [_as_given(feature) for feature in given[3 * sparse :]]
            settings: dict[str, Any] = {
                "keys": [*(key[0] for key in keys if key), *[None] * len(named)]
            }
            settings |= {"num_buckets": cross.attrs["num_buckets"]}
            if cross.attrs["hash_key"] != USUAL_HASH_KEY:
                settings["hash_key"] = cross.attrs["hash_key"]
            return Layer("compat.CrossColumn", settings), [*(k[1][0] for k in keys if k), *named]
        case Op("Add", [Op("Reshape", [buckets, _]), _]) | Op("Reshape", [buckets, _]):
            return _buckets(buckets)
        case Op("StringToHashBucketFast", [words], {"num_buckets": buckets}):
            return _of_values("HashColumn", {"num_buckets": buckets}, peeled(words, ["AsString"]))
        case Op("Lookup", [words, *_]):
            return _vocabulary(ids, words, {})
        case Op(
            "SelectV2", [Op("NotEqual"), Op("Lookup", [words, *_]) as known, Op("Add", [hashed, _])]
        ):
            if isinstance(hashed, Op) and "num_buckets" in hashed.attrs:
                return _vocabulary(known, words, {"num_oov_buckets": hashed.attrs["num_buckets"]})
        case Op(
            "SelectV2",
            [Op("LogicalOr", [_, Op("GreaterEqual", [_, Literal(limit)])]), default, values],
        ):
            if (usual := number(default)) is not None:
                settings = {"num_buckets": limit, "default_value": int(usual)}
                return _of_values("IdentityColumn", settings, values)
        case _ if count is not None:
            return _of_values("IdentityColumn", {"num_buckets": count}, ids)
    return None


def _vocabulary(lookup: Op, words: Value, settings: dict[str, Any]) -> Column | None:
    keys, ids, default = map(contents, lookup.inputs[1:])
    if keys is None or default is None or ids is None or ids.tolist() != list(range(len(keys))):
        return None
    try:
        vocabulary = [word.decode() if isinstance(word, bytes) else word for word in keys.tolist()]
    except UnicodeDecodeError:
        return None
    settings = {"vocabulary": vocabulary, **settings, "default_value": int(default)}
    return _of_values("VocabularyColumn", settings, words)


def contents(value: Value) -> np.ndarray[Any, Any] | None:
    """The array of a constant, or of a range."""
    match peeled(value, ["Cast"]):
        case Literal() as small:
            return array_of(small)
        case Stored() as large:
            return large.value
        case Op("Range", [Literal(start), Literal(stop), Literal(step)]):
            return np.arange(start, stop, step)
    return None


def _of_values(kind: str, settings: dict[str, Any], values: Value) -> Column | None:
    """A column that is given the values of a dense feature, without those that stand for none."""
    match peeled(values, ["Cast"]):
        case Op("GatherNd", [x, Op("Where", [Op("NotEqual", [same, Literal(b"" | -1)])])]):
            if same is x and len(x.shape or ()) == 2:
                return Layer(f"compat.{kind}", settings), [_as_given(x)]
    return None


def _buckets(buckets: Value) -> Column | None:
    match buckets:
        case Op("Bucketize", [x], {"boundaries": boundaries}, shape=[_, int(width)]):
            settings = {"boundaries": list(boundaries), "width": width}
            return Layer("compat.BucketColumn", settings), [_as_given(peeled(x, ["Cast"]))]
    return None


def _as_given(feature: Value) -> Value:
    """A column adds an axis to a feature with one value a row."""
    match feature:
        case Op("ExpandDims", [x, Literal(-1 | 1)], shape=[_, 1]):
            return x
    return feature

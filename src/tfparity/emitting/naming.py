"""Name layers, classes and variables after the old scopes, where those say anything."""

import re
from collections.abc import Mapping, Sequence
from itertools import count

import keras

from tfparity.emitting.bodies import hint
from tfparity.emitting.code import Namespace, camel, common_start, snake
from tfparity.emitting.pieces import Piece
from tfparity.graph.simplify.families import ELEMENTWISE
from tfparity.graph.simplify.values import Value
from tfparity.model.blocks import Block

STEMS = {
    "batch_normalization": "bn", "layer_normalization": "norm", "concatenate": "concat",
    "multi_head_attention": "attention", "max_pooling": "pool", "average_pooling": "pool",
    "global_average_pooling": "pool", "global_max_pooling": "pool", "zero_padding": "pad",
    "bidirectional": "rnn",
}  # fmt: skip
PLUMBING = {"Item", "Pack", "Reshape", "ExpandDims", "Squeeze", "Transpose", "Fill", "ByMode"}
CLASSES = {
    "Add": "Shift",
    "Sub": "Shift",
    "Mul": "Scale",
    "RealDiv": "Scale",
    "MatMul": "Projection",
    "BatchMatMul": "Product",
    "SparseTensorDenseMatMul": "SparseProduct",
    "Gather": "Lookup",
    "Cond": "Branch",
    "RandomStandardNormal": "Sampling",
}
# Names that TensorFlow made up, or that Keras will make up for a layer or an op without one.
MEANINGLESS = {
    "variable", "const", "mat_mul", "bias_add", "placeholder", "iterator_get_next", "w", "weight",
    "weights", "kernel", "block", "truediv", "mul", "sub", "get_item", "strided_slice", "concat",
    "activation", "dropout", "flatten", "input_layer", "x", "x_data", "model", "cond", "while",
    "placeholder_with_default", "output", "value", "b", "bias", "biases", "merge",
}  # fmt: skip


def stem(piece: Piece) -> str:
    """A word for the kind of a piece, such as "conv"."""
    if piece.layer is None:
        return "" if piece.form == "inline" else snake(class_wish(piece.block))
    if piece.layer.kind == "Activation":
        return snake(str(piece.layer.settings.get("activation")))
    name = snake(re.sub(r"[123]D", "", piece.layer.kind.rpartition(".")[2]))
    return STEMS.get(name, name)


def _unnumbered(name: str) -> str:
    return re.sub(r"(_\d+)+$", "", name)


def is_meaningless(name: str) -> bool:
    bare = _unnumbered(name)
    is_cell = re.fullmatch(r"(multi_|basic_)?(rnn|lstm|gru)_cell|gates", bare)
    is_op = bare != "conv" and callable(getattr(keras.ops, bare, None))
    return bool(is_cell) or bare in MEANINGLESS or is_op


def automatic_names(pieces: Sequence[Piece]) -> set[str]:
    """The words that Keras will number to name these pieces, if they are given no name."""
    inline = [op for piece in pieces if piece.form == "inline" for op in piece.block.ops]
    return {*map(stem, pieces), *("conv" for op in inline if op.type.startswith("Conv"))}


def layer_names(pieces: Sequence[Piece], space: Namespace, automatic: set[str]) -> dict[Piece, str]:
    """The scopes that all share are left out. Keras numbers `automatic` for layers with no name."""
    paths = [piece.block.name.split("/") for piece in pieces]
    shared = len(common_start(path[:-1] for path in paths)) if pieces[1:] else 0
    names = {}
    for piece, path in zip(pieces, paths, strict=True):
        kept = [
            part
            for part in path[shared:]
            if part in ("output", "value") or not is_meaningless(snake(part))
        ]
        words = [part for i, part in enumerate(kept) if i == 0 or part != kept[i - 1]]
        wish = re.sub(r"^(w|weights?)_(?=[a-z])", "", snake("_".join(words), stem(piece)))
        if words and not is_meaningless(wish) and _unnumbered(wish) not in automatic:
            names[piece] = space.claim(wish)
    for piece in (piece for piece in pieces if piece not in names):
        kind = "block" if stem(piece) in automatic or is_meaningless(stem(piece)) else stem(piece)
        numbered = (f"{kind}_{number}" for number in count(1))
        names[piece] = space.claim(next(name for name in numbered if name not in space.taken))
    return names


def class_wish(block: Block) -> str:
    """After the innermost scope of the block that means something, or else after its main op."""
    kinds = [op.type for op in block.ops]
    if not kinds:
        return "SharedWeight"
    if all(value.shape == () and "float" in value.dtype for value in block.outputs):
        return "Loss"
    if block.outputs[-1].dtype == "bool" and "Less" in kinds:
        return "SequenceMask"
    name = _unnumbered(snake(block.name.rpartition("/")[2], "block"))
    name = re.sub(r"^(w|weights?)_|\d+$", "", name)
    if len(name) > 2 and not is_meaningless(name) and name not in map(snake, kinds):
        wish = camel(name)
    elif {"Scan", "While"}.intersection(kinds):
        wish = "Loop"
    else:
        telling = [kind for kind in kinds if kind not in ELEMENTWISE and kind not in PLUMBING]
        main = re.sub(r"V\d$", "", (telling or kinds)[-1])
        wish = CLASSES.get(main, camel(main))
    return (
        f"{wish}Block" if hasattr(keras.layers, wish) or hasattr(keras.ops, snake(wish)) else wish
    )


def scope_of(block: Block) -> tuple[str, ...]:
    return tuple(map(snake, block.name.split("/")))


def variable_hint(piece: Piece) -> str:
    path = [snake(part) for part in piece.block.name.split("/")]
    own = [part for part in path if not is_meaningless(part)]
    return own[-1] if own else stem(piece) or hint(piece.block.outputs[-1])


def input_names(wishes: Mapping[str, tuple[str, str]]) -> dict[str, str]:
    """For each tensor: its author's name, or else the second wish, which says what it holds."""
    space, names = Namespace(set()), {}
    for tensor, (own, kind) in wishes.items():
        is_vague = len(own) > 1 and _unnumbered(snake(own)) in MEANINGLESS
        names[tensor] = space.claim(kind if is_vague else snake(own))
    return names


def output_name(value: Value, count: int) -> str:
    last = _unnumbered(snake(getattr(value, "name", "").rpartition("/")[2]))
    if getattr(value, "type", "") == "Softmax":
        return "probabilities"
    if last in ("logits", "predictions", "scores"):
        return last
    scope = snake(getattr(value, "name", "").partition("/")[0])
    return "outputs" if count == 1 or is_meaningless(scope) else scope

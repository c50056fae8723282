"""Run channels-first ops between transposes: without oneDNN, the CPU has no kernels for them."""

from typing import Any

import tensorflow as tf

from tfparity.graph.editing import Editor, data_inputs, editors

# What each input is, and after the colon the result: an image, an image's shape, or neither.
OPERANDS = {
    "Conv2D Conv3D DepthwiseConv2dNative": "i-:i",
    "Conv2DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput": "s-i:i",
    "Conv2DBackpropFilter Conv3DBackpropFilterV2 DepthwiseConv2dNativeBackpropFilter": "i-i:-",
    "MaxPool MaxPool3D AvgPool AvgPool3D DepthToSpace SpaceToDepth": "i:i",
    "MaxPoolV2": "iss:i",
    "MaxPoolGrad MaxPool3DGrad MaxPoolGradGrad": "iii:i",
    "MaxPoolGradV2": "iiiss:i",
    "AvgPoolGrad AvgPool3DGrad": "si:i",
}
FORMS = {op: form for names, form in OPERANDS.items() for op in names.split()}
LAST = {b"NCHW": b"NHWC", b"NCDHW": b"NDHWC"}


def put_channels_last(graph_def: Any) -> None:
    """Every tensor keeps its name and its layout."""
    for editor in editors(graph_def):
        for node in list(editor.nodes):
            if node.op in FORMS and getattr(node.attr.get("data_format"), "s", None) in LAST:
                _transpose_around(editor, node)


def _transpose_around(editor: Editor, node: Any) -> None:
    operands, result = FORMS[node.op].split(":")
    first, dtype = node.attr["data_format"].s, node.attr["T"]
    to_last = [0, *range(2, len(first)), 1]
    inner, beside = editor.displace(node, "last"), data_inputs(node)[0]

    def permuted(name: str, tensor: str, order: list[int], kind: str) -> str:
        indices = editor.constant(f"{name}/order", order, tf.int32, beside)
        if kind == "i":
            return editor.add(name, "Transpose", [tensor, indices], T=dtype, Tperm=tf.int32)
        sizes = node.attr.get("Tshape", tf.int32)
        return editor.add(name, "Gather", [tensor, indices], Tparams=sizes, Tindices=tf.int32)

    for i, kind in enumerate(operands):
        if kind != "-":
            inner.input[i] = permuted(f"{inner.name}/input_{i}", inner.input[i], to_last, kind)
    inner.attr["data_format"].s = LAST[first]
    for key in {"strides", "ksize", "dilations", "explicit_paddings"}.intersection(inner.attr):
        values = list(inner.attr[key].list.i)
        each = len(values) // len(first)
        inner.attr[key].list.i[:] = [v for i in to_last for v in values[each * i : each * (i + 1)]]
    output = editor.output(inner)
    if result == "i":
        back = [to_last.index(axis) for axis in range(len(first))]
        output = permuted(f"{inner.name}/output", output, back, "i")
    editor.replace(node, "Identity", [output], T=dtype)

"""Explain the weights that have no partner."""

from typing import Any

import tensorflow as tf

from tfparity.checking.findings import at_weight
from tfparity.checking.report import Finding
from tfparity.checking.rig import Rig
from tfparity.checking.stages.forward import Unpaired
from tfparity.graph.weights import Weight
from tfparity.weights.pairing import scope_of

SWITCHES = {"bias": "use_bias", "gamma": "scale", "beta": "center"}


def unpaired(mismatch: Unpaired) -> list[Finding]:
    """One finding for each layer, in the order of the data flow."""
    rig, originals, ported = mismatch.rig, list(mismatch.old), mismatch.port
    found = []
    for weight in sorted(ported, key=lambda weight: weight.position):
        similar = [
            w for w in originals if w.role == weight.role and abs(w.depth - weight.depth) < 2
        ]
        partner = min(similar, key=lambda w: abs(w.depth - weight.depth), default=None)
        if partner and partner.shape != weight.shape:
            originals.remove(partner)
            found.append((weight.depth, _other_shape(rig, weight, partner)))
        else:
            found.append((weight.depth, _only_in_port(rig, weight)))
    # A missing layer is one finding, that of its kernel.
    kernels = {weight.name for weight in originals if weight.anchor}
    originals = [w for w in originals if w.anchor or not w.parents or not w.parents <= kernels]
    found += [(weight.depth, _only_in_tf1(rig, weight)) for weight in originals]
    unique: dict[Any, Finding] = {}
    for _, finding in sorted(found, key=lambda item: item[0]):
        unique.setdefault(finding.layer or finding.cause, finding)
    return list(unique.values())


def _other_shape(rig: Rig, weight: Weight, partner: Weight) -> Finding:
    name = rig.port.weights[int(weight.name)].name
    cause = (
        f"TF1's {partner.name} has shape {partner.shape}, the {name} of LAYER has {weight.shape}"
    )
    if weight.shape[-1:] != partner.shape[-1:]:
        fix = (
            f"give it {partner.shape[-1]} units or filters" if partner.shape else "use TF1's shape"
        )
    else:
        fix = "use TF1's kernel size, or correct the size of the layer's input"
    finding = at_weight(rig, "weights", int(weight.name), cause, fix)
    finding.tf1_op = partner.name
    return finding


def _shared_in_old(rig: Rig, weight: Weight) -> Weight | None:
    """For a kernel of the port: one in its place that TF1 uses more often than its partner."""
    ported = rig.setup.pairing.ported
    for link in rig.setup.links:
        original, own = link.originals[0], ported[link.index]
        alike = own.anchor and (own.shape, original.depth) == (weight.shape, weight.depth)
        if alike and len(original.uses) > len(own.uses):
            return original
    return None


def _only_in_port(rig: Rig, weight: Weight) -> Finding:
    index = int(weight.name)
    name, layer = rig.port.weights[index].name, rig.port.layer_of(index)
    if original := _shared_in_old(rig, weight):
        uses = len(original.uses)
        cause = f"TF1 shares {original.name} between {uses} uses, but the port has one for each"
        fix = "call one layer object twice, in place of LAYER and its copy"
        return at_weight(rig, "weights", index, cause, fix, "variable-reuse")
    if weight.role in ("mean", "variance"):
        cause = (
            "TF1 normalises with the batch statistics even in inference; LAYER reads moving ones"
        )
        return at_weight(rig, "weights", index, cause, "call it with `training=True`")
    if weight.role == "state" and getattr(layer, "stateful", False):
        cause = "LAYER keeps its state from batch to batch, and TF1 does not"
        return at_weight(rig, "weights", index, cause, "pass `stateful=False`")
    switch = SWITCHES.get(name, "")
    cause = f"LAYER has a {name} {weight.shape} that TF1 does not have"
    if getattr(layer, switch, None) is True:
        slim = "batch-norm-defaults" if name == "gamma" else None
        fix = f"pass `{switch}=False`"
        if not any(rig.port.layer_of(link.index) is layer for link in rig.setup.links):
            fix += ", or remove the layer if TF1 has no such step"
        return at_weight(rig, "weights", index, cause, fix, slim)
    if not weight.uses:
        return at_weight(rig, "weights", index, f"{cause}, and the port never uses it", "remove it")
    return at_weight(rig, "weights", index, cause, "remove it, or pair it with --map")


def _only_in_tf1(rig: Rig, weight: Weight) -> Finding:
    role = "weight" if weight.role == "other" else weight.role
    cause = f"TF1's {role} {weight.name} {weight.shape} has no partner in the port"
    for layer in [rig.port.model, *(layer for layer, _ in rig.port.code.layers())]:
        for name, value in vars(layer).items():
            if isinstance(value, tf.Variable) and tuple(value.shape) == weight.shape:
                cause += f": `{layer.name}.{name}` is a tf.Variable, which Keras does not track"
                source = rig.port.code.source(layer)
                return Finding(
                    "weights",
                    layer.name,
                    cause,
                    "make it with `add_weight`",
                    "variable-tracking",
                    weight.name,
                    source,
                )
    if finding := _part_of_a_layer(rig, weight):
        finding.tf1_op = weight.name
        return finding
    switch = SWITCHES.get(weight.role, "")
    beside = [
        link.index
        for link in rig.setup.links
        if link.originals[0].name in weight.parents or link.originals[0].parents == weight.parents
    ]
    off = [i for i in beside if getattr(rig.port.layer_of(i), switch, None) is False]
    off.sort(key=lambda i: rig.setup.pairing.links[i].originals[0].name not in weight.parents)
    if off:
        finding = at_weight(
            rig, "weights", off[0], f"{cause}: LAYER has {switch}=False", f"pass `{switch}=True`"
        )
        finding.tf1_op = weight.name
        return finding
    fix = "add the layer that is missing, or name an earlier tensor with --output"
    paired = (w for link in rig.setup.links for w in link.originals)
    if alike := [w.name for w in paired if weight.anchor and w.shape == weight.shape]:
        fix += f". It may be that of another kernel of this shape, such as {alike[-1]}"
    return Finding("weights", None, cause, fix, tf1_op=weight.name)


def _part_of_a_layer(rig: Rig, weight: Weight) -> Finding | None:
    """For an untrained variable of something that the port does have."""
    flow, links = rig.old.runner.flow, rig.setup.links
    if weight.role == "state":
        by_use = {use.name: link for link in links for w in link.originals for use in w.uses}
        after = (by_use.get(node.name) for node in flow.walk(weight.parts, flow.children))
        if link := next(filter(None, after), None):
            cause = f"TF1 keeps a state from batch to batch in {weight.name}, and LAYER does not"
            return at_weight(rig, "weights", link.index, cause, "pass `stateful=True`")
    for link in links:
        original, layer = link.originals[0], rig.port.layer_of(link.index)
        if weight.role == "other" and original.anchor and original.uses == weight.uses:
            cause = (
                f"in every call TF1's kernel is scaled with the help of {weight.name}, as spectral "
                "norm divides it by its largest singular value; LAYER uses its kernel as it is"
            )
            fix = (
                "divide in `call`: `SpectralNormalization` overwrites the kernel, in training only"
            )
            return at_weight(rig, "weights", link.index, cause, fix)
        beside = scope_of(original.name) == scope_of(weight.name) != ""
        if beside and original.role in ("gamma", "beta", "variance") and "renorm" in weight.name:
            cause = f"TF1 uses batch renormalization ({weight.name}), and LAYER does not"
            fix = "pass `renorm=True`" if hasattr(layer, "renorm") else "use batch renormalization"
            return at_weight(rig, "weights", link.index, cause, fix)
    return None

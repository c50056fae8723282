"""Vet a model's config before `tf_keras` sees it, and write in what its own version assumed."""

from collections.abc import Callable
from typing import Any

import tf_keras

from tfparity._internals.keras2 import BatchNormalizationV1, is_op_function
from tfparity.errors import InputError
from tfparity.graph.safety import refusal
from tfparity.sources.keras2.decoding import is_network, require_buildable
from tfparity.sources.keras2.objects import Objects, identifier
from tfparity.sources.keras2.versions import Version, keras1

type Config = dict[str, Any]
# Gives the config of a layer that stands in for an unknown one, from the names on the way to it.
type StandIn = Callable[[tuple[str, ...]], Config]

KERAS1_KEYS = {"nb_filter", "init", "inner_activation", "W_regularizer", "border_mode"}
OP_LAYERS = ("TFOpLambda", "SlicingOpLambda", "TensorFlowOpLayer", "AddLoss", "AddMetric")
FROM_CUDNN = {"CuDNNLSTM": ("LSTM", {}), "CuDNNGRU": ("GRU", {"reset_after": True})}
ALIASES = {"softmax_v2": "softmax", "log_softmax_v2": "log_softmax", "silu": "swish"}


class Vetter:
    def __init__(self, version: Version, objects: Objects, stand_in: StandIn | None = None) -> None:
        self._version, self._objects, self._stand_in = version, objects, stand_in
        self._missing: dict[str, None] = {}
        self.classes = {"BatchNormalizationV1": BatchNormalizationV1, "Lambda": SuppliedLambda}
        self.notes: dict[str, None] = {}
        self.untrainable: str | None = None  # why the graph cannot have a train op

    def model(self, config: Any) -> Config:
        """Raises an error that lists all that the user must supply."""
        try:
            vetted = self._network(config, ())
        except (KeyError, TypeError, AttributeError, IndexError, RecursionError) as error:
            raise InputError(f"the model's config is corrupt ({error!r})") from None
        if self._missing:
            raise InputError(
                "the model needs code that a file cannot be trusted with, or does not hold. Define "
                f"these in a Python file, and pass --objects FILE.py: {'; '.join(self._missing)}"
            )
        return vetted

    def _network(self, network: Config, path: tuple[str, ...]) -> Config:
        config = network["config"]
        config = {"name": "sequential", "layers": config} if isinstance(config, list) else config
        layers = [self._member(layer, path) for layer in config["layers"]]
        if network["class_name"] != "Sequential":
            require_buildable(layers)
        elif layers and layers[0]["class_name"] == "InputLayer":
            pass
        elif shape := _input_shape(config, network):
            layers.insert(0, _input_layer(config["layers"][0], shape))
        kind = "Sequential" if network["class_name"] == "Sequential" else "Functional"
        return {**network, "class_name": kind, "config": {**config, "layers": layers}}

    def _member(self, layer: Config, path: tuple[str, ...]) -> Config:
        """A layer of a network, or its stand-in."""
        if is_network(layer):
            name = layer["config"].get("name") if isinstance(layer["config"], dict) else None
            vetted = self._network(layer, (*path, name or ""))
            vetted["config"]["name"] = name or layer.get("name") or f"sequential_{len(path) + 1}"
            return vetted
        name = (layer.get("config") or {}).get("name") or layer.get("name", "")
        before = dict(self._missing)
        vetted = self._layer({"config": {}, **layer}, name)
        if self._stand_in and self._missing != before:
            self._missing = before
            return layer | self._stand_in((*path, name))
        return vetted

    def _layer(self, layer: Config, owner: str) -> Config:
        if is_network(layer):
            return self._member(layer, (owner,))
        kind, config = layer["class_name"], dict(layer["config"])
        if kind == "Lambda":
            return layer | {"config": self._lambda(config)}
        if self._objects.overrides(kind):
            return layer
        if KERAS1_KEYS & config.keys():
            raise InputError(keras1("this"))
        if kind in FROM_CUDNN:
            self.untrainable = f"{owner} is a {kind}, which trains two biases for each gate"
            kind, settings = FROM_CUDNN[kind]
            config |= {"activation": "tanh", "recurrent_activation": "sigmoid", **settings}
        kind = "BatchNormalization" if kind == "BatchNormalizationV2" else kind
        if kind in OP_LAYERS:
            self._require_harmless(kind, config, owner)
        elif not (kind in self.classes or self._version.has_layer(kind)):
            self._need(kind, f"the class {identifier(kind)}")
            return layer
        settings = {key: self._setting(key, value, owner) for key, value in config.items()}
        return layer | {"class_name": kind, "config": _completed(kind, settings)}

    def _setting(self, key: str, value: Any, owner: str) -> Any:
        match key.rpartition("_")[2], value:
            case ("layer" | "cell" | "activation", {"class_name": _}):
                return self._layer(value, owner)
            case ("cells", list()):
                return [self._layer(cell, owner) for cell in value]
            case ("activation", str()) if not self._objects.overrides(value):
                if self._version.has_activation(value):
                    return ALIASES.get(value, value)
                self._need(value, f"the activation function {identifier(value)}")
            case ("initializer", {"class_name": str(kind)}) if kind != "Constant":
                return value if hasattr(tf_keras.initializers, kind) else "zeros"
            case ("initializer", str() | dict()):
                return "zeros"  # the saved weights replace it, and it may be as large as they are
            case ("regularizer" | "constraint" as role, {"class_name": str(name)} | str(name)):
                if not self._knows(role, name, owner):
                    return None
                if key == "activity_regularizer" and self._version.standalone:
                    return {"class_name": "SummedActivity", "config": {"inner": value}}
            case ("dtype", {"config": {"name": str(policy)}} | str(policy)):
                if policy.startswith("mixed_"):
                    self.notes[f"layers that computed in {policy} compute in float32"] = None
                return "float32" if policy.startswith("mixed_") else policy
            case ("vocabulary" | "weights", str()):
                self._missing[f"a layer in place of {owner}, which reads the file {value}"] = None
        return value

    def _knows(self, role: str, name: str, owner: str) -> bool:
        """Without a regularizer or a constraint, only training is lost."""
        if self._objects.overrides(name) or hasattr(getattr(tf_keras, f"{role}s"), name):
            return name not in ("get", "serialize", "deserialize")
        if not self._objects.take(name):
            self.untrainable = (
                f"the {role} of {owner} is {identifier(name)}: supply it with --objects"
            )
        return name in self._objects.used

    def _need(self, name: str, what: str) -> None:
        if not self._objects.take(name):
            self._missing[what] = None

    def _lambda(self, config: Config) -> Config:
        name, named = config["name"], config.pop("named")
        function = next((each for each in (name, named) if each and self._objects.take(each)), None)
        if config.pop("has_mask"):
            self._missing[f"{name} has a function for its mask, so use --old-model instead"] = None
        elif function is None:
            arguments = ", ".join(["x", *(config["arguments"] or ())])
            what = f"the function {identifier(named or name)}({arguments}) of the Lambda {name}"
            self._missing[what] = None
        supplied = {"function": self._objects.used.get(function or "")}
        return {key: value for key, value in (config | supplied).items() if value is not None}

    def _require_harmless(self, kind: str, config: Config, owner: str) -> None:
        if kind == "TensorFlowOpLayer" and (reason := refusal(op := config["node_def"]["op"])):
            raise InputError(f"refusing to run the layer {owner}: its op {op} {reason}")
        if kind.endswith("Lambda") and not is_op_function(str(config["function"])):
            raise InputError(f"refusing to run the layer {owner}: tf.{config['function']} is no op")


class SuppliedLambda(tf_keras.layers.Lambda):
    """Takes the user's function, where Keras would unmarshal the file's bytecode."""

    @classmethod
    def from_config(cls, config: Config) -> Any:
        if not callable(config.get("function")):
            raise InputError(
                f"the Lambda {config['name']} is inside a custom layer: use --old-model"
            )
        return cls(**config)


def _completed(kind: str, config: Config) -> Config:
    """Settings that the file's Keras did not have yet, with the values that it acted on."""
    if kind in ("GRU", "GRUCell"):
        config.setdefault("reset_after", False)
    if kind == "Flatten":
        config.setdefault("data_format", "channels_last")
    if kind == "Embedding" and "int" in str(config.get("dtype")):
        config["dtype"] = "float32"  # early Keras wrote the type of a first layer's input here
    if config.get("implementation") == 0:
        config["implementation"] = 1
    if config.get("unroll"):
        config["unroll"] = False  # the same arithmetic, in a graph whose size has a bound
    return config


def _input_shape(config: Config, network: Config) -> Any:
    """Of a `Sequential` that has no layer for its input."""
    first = config["layers"][0] if config["layers"] else {"config": {}}
    if is_network(first):
        return None
    built = config.get("build_input_shape") or network.get("build_config", {}).get("input_shape")
    return first["config"].get("batch_input_shape") or (built and [None, *built[1:]])


def _input_layer(first: Config, shape: Any) -> Config:
    dtype = first["config"].get("dtype")
    dtype = dtype if isinstance(dtype, str) else "float32"
    name = f"{first['config'].get('name', 'model')}_input"
    config = {"name": name, "batch_input_shape": shape, "dtype": dtype}
    return {"class_name": "InputLayer", "config": config}

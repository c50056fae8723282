"""Everyday faults, each planted by one edit in the source of a right port."""

import re
from functools import partial
from pathlib import Path

import keras
import pytest

from tests.checking.graphs import first_finding
from tfparity import check

pytestmark = pytest.mark.thorough

OWN = Path(__file__).parent / "everyday"
GUIDE = Path(__file__).parents[2] / "examples" / "guide"
FAULTS = []


def plant(model, label, right, wrong, where, cause):
    """`where` lists the layers that are fair answers; "-" is a finding that names none."""
    FAULTS.append(pytest.param(model, right, wrong, where.split(), cause, id=f"{model}-{label}"))


def checked(model, right="", wrong=""):
    saved, port, name = OWN / "saved" / f"{model}.pb", OWN / "ports.py", model
    if not saved.exists():
        saved, port, name = GUIDE / model / "saved", GUIDE / model / "new.py", "build"
    source, names = port.read_text(), {"__name__": model}
    assert not right or source.count(right) == 1
    keras.backend.clear_session()  # layers are numbered from the start
    exec(compile(source.replace(right, wrong), port, "exec"), names)
    return check(saved, names[name])


# fmt: off
slip = partial(plant, "recurrent")
slip("activation", "LSTM(16)", "LSTM(16, 'relu')", "lstm_1", "tanh.*relu")
slip("direction", "return_sequences=True", "return_sequences=True, go_backwards=True",
     "lstm", "backwards")
slip("lengths-ignored", ", mask=mask)\n    h = layers.LSTM(16)(x, mask=mask)",
     ")\n    h = layers.LSTM(16)(x)", "lstm", "skips the steps")
slip("cell-for-output", "h = layers.LSTM(16)", "_, _, h = layers.LSTM(16, return_state=True)",
     "lstm_1 dense", "state|another input")

slip = partial(plant, "bert")
slip("no-mask", ", attention_mask=ops.expand_dims(mask, 1)", "", "multi_head_attention", "mask")
slip("mask-on-queries", "expand_dims(mask, 1)", "expand_dims(mask, 2)",
     "multi_head_attention", "mask")
slip("heads", "(HEADS, WIDTH // HEADS)", "(4, 4)", "multi_head_attention", "heads")
slip("no-skip", "x + layers.Dropout(0.1)(layers.Dense(WIDTH)(y))",
     "layers.Dropout(0.1)(layers.Dense(WIDTH)(y))",
     "layer_normalization_2 dropout_2 dense_1", "skip")
slip("mean-for-first", "(x[:, 0])", "(layers.GlobalAveragePooling1D(name='pool')(x))",
     "pool", r"\[:, 0\]")
slip("norm-before-skip", "norm(x + layers.Dropout(0.1)(attention(x, mask)))",
     "x + norm(layers.Dropout(0.1)(attention(x, mask)))", "layer_normalization_1", "order")

slip = partial(plant, "batch_norm")
slip("relu-before-skip", "relu(x + y)", "relu(y) + x", "block1", "order")
slip("no-skip", "relu(x + y)", "relu(y)", "block1", "skip")
slip("stride", "Conv2D(8, 3)", "Conv2D(8, 3, 2)", "conv2d", "strides")

slip = partial(plant, "convolutions")
slip("same-for-padding",
     'layers.ZeroPadding2D(1)(net)\n    net = conv(8, 3, strides=2, padding="valid")',
     "conv(8, 3, strides=2)", "conv2d_1", "padding")
slip("relu-forgotten", "dense(16)", "dense(16, activation=None)", "dense", "relu")

slip = partial(plant, "sentiment")
slip("lengths-ignored", 'both")(x, mask=mask)', 'both")(x)', "both", "skips the steps")
slip("last-step-for-max",
     'return_sequences=True), name="both")(x, mask=mask)\n'
     '    x = layers.GlobalMaxPooling1D(name="pool")(x)',
     '), name="both")(x, mask=mask)', "both", "last step")
slip("softmax-for-sigmoid", '2, "sigmoid"', '2, "softmax"', "head", "sigmoid.*softmax")

slip = partial(plant, "sensor")
slip("default-activation", 'GRU(5, "relu"', "GRU(5", "memory", "relu.*tanh")
slip("softmax-axis", "Softmax(axis=1, ", "Softmax(", "shares", "axis")
slip("mean-for-sum", "ops.sum", "ops.mean", "mix", r"sum|6 \* x")
slip("offset", "0.25, -0.5", "0.25, -2.0", "scale", r"offset|\+ 1\.5")

slip = partial(plant, "translator")
slip("not-reversed", "go_backwards=True, ", "", "encoder", "backwards|order|::-1")
slip("states-swapped", "=[h, c]", "=[c, h]", "decoder", "other order")
slip("last-step-for-mean", 'layers.GlobalAveragePooling1D(name="pool")(x)', "x[:, -1]",
     "decoder head", r"Average.*-1|last step")
slip("softmax-twice", 'layers.Dense(3, "softmax", name="head")(x)',
     'layers.Softmax(name="again")(layers.Dense(3, "softmax")(x))', "again", "softmax twice")
slip("one-state-twice", ", initial_state=[h, c]", ", initial_state=[h, h]",
     "decoder", "initial state")

slip = partial(plant, "topics")
slip("padding-before-max", "(y * mask)", "(y)", "pool2 pool3", "mask")
slip("concat-order", '"join")(found)', '"join")(found[::-1])', "join", "order")
slip("average-for-max", 'GlobalMaxPooling1D(name=f"', 'GlobalAveragePooling1D(name=f"',
     "pool2 pool3", "Max.*Average")
slip("causal-padding", 'size, padding="same"', 'size, padding="causal"', "grams2 grams3", "padding")
slip("mask-one-short", "1) > np.arange(7", "1) - 1 > np.arange(7",
     "pool2 pool3 grams2 grams3", "lengths|- 1")

slip = partial(plant, "waves")
slip("not-causal", '"causal"', '"same"', "signal1 gate1", "padding")
slip("no-dilation", '"dilation_rate": rate', '"dilation_rate": 1', "signal2 gate2", "dilation")
slip("no-scaling", " * 0.5**0.5", "", "sum1 signal2 gate2", r"0\.707")
slip("sum-for-product", 'Multiply(name=f"gated', 'Add(name=f"gated', "gated1", r"\*.*\+")
slip("first-step", "(x[:, -1])", "(x[:, 0])", "head", r"-1\].*0\]")
slip("no-skip", 'layers.Add(name=f"sum{rate}")([x, gated])', "gated",
     "gated1 signal2 gate2", "skip")

slip = partial(plant, "painter")
slip("unit-range", "1 / 127.5, -1", "1 / 255", "scale", "scale")
slip("zeros-for-mirror", '"reflect"', '"constant"', "pad", "mirror|reflect")
slip("norm-after-leak", 'LeakyReLU(0.1, name="leak")(layers.BatchNormalization(name="norm")',
     'BatchNormalization(name="norm")(layers.LeakyReLU(0.1, name="leak")', "leak norm", "order")
slip("pool-size", "MaxPooling2D(3, 2", "MaxPooling2D(2, 2", "shrink", "pool_size")
slip("bilinear", "UpSampling2D(", "UpSampling2D(interpolation='bilinear', ", "up", "nearest")
slip("concat-order", "[x, fine]", "[fine, x]", "join", "order")
slip("max-for-mean", "GlobalAveragePooling2D", "GlobalMaxPooling2D", "squeeze", "Average.*Max")
slip("extra-relu", "x = layers.Conv2D(4, 3, name=\"stem\")(x)",
     "x = layers.Conv2D(4, 3, activation='relu', name='stem')(x)", "stem", "no activation.*relu")
slip("dilation", 'activation="relu", name="coarse"',
     'activation="relu", dilation_rate=2, name="coarse"', "coarse", "dilation")

slip = partial(plant, "writer")
slip("no-scaling", "(words) * 8**0.5", "(words)", "table norm sum", r"2\.828")
slip("unscaled-scores", " / 8**0.5", "", "attention", r"2\.828|0\.3535")
slip("not-causal", "ops.where(np.tri(6, dtype=bool), scores, -1e9)", "scores", "attention", "mask")
slip("softmax-axis", "ops.softmax(scores)", "ops.softmax(scores, 1)", "attention", "axis")
slip("skip-from-the-norm", "([x, Attention", "([y, Attention", "sum", "skip")
slip("mask-turned", "np.tri(6, dtype=bool)", "np.tri(6, dtype=bool).T",
     "attention", "masks other scores")
slip("extra-skip", '"attention")(y)', '"attention")(y + x)',
     "norm attention query key value", "`norm`")
slip("softmax-for-log", '"log_softmax"', '"softmax"', "head", "log_softmax")

slip = partial(plant, "reviewer")
slip("masked-mean", 'pool")(x, mask=mask)', 'pool")(x)', "pool", "mask|length")
slip("gates-swapped", "gate * new + (1 - gate) * x", "gate * x + (1 - gate) * new",
     "highway", "`gate`")
slip("no-carry", " + (1 - gate) * x", "", "highway", "`gate`|skip")
slip("no-unit-norm", 'layers.UnitNormalization(name="unit")(x)', "x",
     "head highway", "l2_normalize|UnitNorm")
slip("no-temperature", " / 0.1", "", "head", r"10 \* x")

slip = partial(plant, "tagger")
slip("merge-mode", 'merge_mode="sum"', 'merge_mode="ave"', "both", r"sum|2 \* x")
slip("gate-function", "GRU(4, reset", "GRU(4, recurrent_activation='hard_sigmoid', reset",
     "both", "sigmoid")
slip("no-skip", 'layers.Add(name="sum")([x, y])', "y", "head upper", "skip")
slip("default-activation", 'SimpleRNN(4, "relu"', "SimpleRNN(4", "upper", "relu.*tanh")
slip("missing-layer", '    x = layers.SimpleRNN(4, return_sequences=True, name="lower")(x)\n', "",
     "- upper both sum", "no partner|no such step")

slip = partial(plant, "digits")
slip("response-norm", "(x, 2, 1.0, 0.5, 0.75), name", "(x, 2, 1.0, 0.05, 0.75), name",
     "lrn", "alpha")
slip("pool-padding", 'AveragePooling2D(2, padding="same"', 'AveragePooling2D(2, padding="valid"',
     "shrink", "padding")
slip("pool-before-relu", 'shrink(layers.ReLU(name="relu")(x))',
     'layers.ReLU(name="relu")(shrink(x))', "shrink relu", "order")
slip("channels-reversed", "images[..., ::-1]", "images", "stem", "::-1|order")
slip("no-mean", ' - np.array([0.4, 0.5, 0.6], "f")', "", "stem", r"0\.4, 0\.5")
slip("missing-layer", 'for name in ("first", "second")', 'for name in ("first",)',
     "- head first", "no partner|no such step")
slip("extra-layer", 'for name in ("first", "second")', 'for name in ("first", "second", "third")',
     "third", "TF1 does not have|no such step")
slip("extra-norm", 'layers.Flatten(name="flat")(x)',
     'layers.Flatten()(layers.BatchNormalization(name="norm")(x))',
     "norm", "BatchNormalization.*TF1 has no such step")

slip = partial(plant, "matcher")
slip("scaled-scores", ".Attention(", ".Attention(use_scale=True, ", "attend", "scale")
slip("operands-swapped", "([question, passage])", "([passage, question])",
     "attend", "`question`|`passage`|order")
slip("no-absolute", "ops.abs(a - b)", "a - b", "join head", "abs")
slip("pooled-axis", 'GlobalMaxPooling1D(name="pool_a")',
     'GlobalMaxPooling1D("channels_first", name="pool_a")', "pool_a", "data_format|axis")
slip("distance", "ops.abs(a - b)", "ops.square(a - b)", "join head", "abs.*square")
slip("self-attention", "([question, passage])", "([question, passage, question])",
     "attend", "`passage`")
slip("causal", "([question, passage])", "([question, passage], use_causal_mask=True)",
     "attend", "causal")
# fmt: on


@pytest.mark.parametrize("model", sorted(path.stem for path in OWN.glob("saved/*.pb")))
def test_the_port_is_right_without_a_fault(model):
    report = checked(model)
    assert report.equivalent, str(report)


@pytest.mark.parametrize(("model", "right", "wrong", "layers", "cause"), FAULTS)
def test_the_layer_and_the_cause_are_named(model, right, wrong, layers, cause):
    finding = first_finding(checked(model, right, wrong))
    assert (finding.layer or "-") in layers, finding
    assert not finding.cause.startswith("cause unknown")
    assert re.search(cause, finding.cause), finding

"""Mistakes planted in the ports, one at a time, with what the first finding should say."""

from dataclasses import replace
from functools import partial

from keras import layers, losses, optimizers

from tests.corpus.cases import variant
from tfparity import compat

MISTAKES = []
ALWAYS_FUSED = partial(compat.BatchNormalization, fused=True)


def plant(architecture, label, stages, where, cause, difference=None, /, **overrides):
    """`stages` and `where` list the fair answers; "-" is a finding that names no layer."""
    MISTAKES.append(
        replace(
            variant(architecture, label, **overrides),
            stages=tuple(stages.split()),
            layers=tuple(None if name == "-" else name for name in where.split()),
            cause=cause,
            difference=difference,
        )
    )


# fmt: off
slip = partial(plant, "raw_mlp")
slip("activation", "forward", "second", "tanh", activation="relu")
slip("keep-as-rate", "forward", "drop", r"0\.75", "dropout-rate", drop=0.75)
slip("no-dropout", "forward", "drop second head", "dropout", drop=0.0)
slip("l2-not-halved", "loss", "first -", "l2|penalt|regulari", "l2-penalty", l2=0.02)
slip("l2-forgotten", "loss", "first -", "l2|penalt|regulari", l2=0)
slip("sum-for-mean", "loss", "-", "sum", reduction="sum")
slip("smooth-decay", "update", "-", "rate|staircase", staircase=False)
slip("rate", "update", "-", "rate", rate=0.02)
slip("no-bias", "weights", "second -", "bias|Variable_2", use_bias=False)
slip("relu-on-logits", "forward", "head", "relu", last="relu")

slip = partial(plant, "batchnorm_mlp")
slip("default-momentum", "state", "norm_a", "momentum", momentum=0.99)
slip("one-minus-momentum", "state", "norm_a", "momentum", momentum=0.1)
slip("epsilon", "forward", "norm_b", "epsilon", epsilon=1e-5)
slip("norm-after-activation", "forward", "norm_a linear_a", "elu|order", norm_first=False)
slip("training-not-passed", "forward loss", "norm_a -", "training", pass_training=False)
slip("no-nesterov", "update", "-", "nesterov", nesterov=False)
slip("needless-correction", "state", "norm_a", "variance|fused", "batch-norm-variance",
     norm=ALWAYS_FUSED)

slip = partial(plant, "queue_regressor")
slip("linear", "forward", "wide", "relu", activation=None)
slip("epsilon", "forward", "norm", "epsilon", "layer-norm", epsilon=1e-3)
slip("last-axis-averaged", "loss", "-", "sum|last axis", "summed-squared-error",
     loss=losses.MeanSquaredError)
slip("mean-for-sum", "loss", "-", "sum", reduction="sum_over_batch_size")
slip("no-clipping", "update gradients", "-", "clip", clip=None)
slip("accumulator", "update", "-", "accumulator", accumulator=1.0)

slip = partial(plant, "siamese")
slip("slope", "forward", "encode_leak", "slope", "leaky-relu-slope", slope=0.3)
slip("towers-not-shared", "weights", "twin_in twin_out encode_in encode_out", "shar|reuse|twice",
     "variable-reuse", shared=False)
slip("stock-rmsprop", "update", "-", "start", "rmsprop-start", optimizer=optimizers.RMSprop)
slip("not-centred", "update", "-", "cent(e)?red", centered=False)
slip("logits-as-probabilities", "loss", "-", "logits", from_logits=False)

slip = partial(plant, "recommender")
slip("concat-order", "forward", "join mix", "order", context_first=True)
slip("huber-delta", "loss", "-", "delta", delta=1.0)
slip("stock-ftrl", "update", "taste genre -", "row|repeat", optimizer=optimizers.Ftrl)
slip("no-ftrl-l2", "update", "-", "l2", l2=0.0)

slip = partial(plant, "layers_cnn")
slip("stock-batch-norm", "state", "norm", "variance", "batch-norm-variance",
     norm=layers.BatchNormalization)
slip("average-pool", "forward", "shrink", "max", pool=layers.AveragePooling2D)
slip("flatten-order", "forward", "flat features", "order|transpos", channels_first=True)
slip("rate-as-keep", "forward", "drop", r"0\.7", "dropout-rate", drop=0.7)
slip("default-rate", "update", "-", "rate", rate=0.001)
slip("default-epsilon", "update", "-", "epsilon", "adam-epsilon", epsilon=1e-7)
slip("frozen-layer", "weights gradients update", "shapes", "trainable|frozen", frozen=True)

slip = partial(plant, "slim_resnet")
slip("no-skip", "forward", "merged outer_norm", "skip|add|residual", skip=False)
slip("no-padding", "forward", "stem", "padding", stem_padding="valid")
slip("relu-before-skip", "forward", "outer_relu", "relu", last_relu=True)
slip("default-momentum", "state", "stem_norm", "momentum", momentum=0.99)
slip("extra-gamma", "weights", "stem_norm inner_norm outer_norm", "gamma|scale",
     "batch-norm-defaults", scale=True)
slip("l2-not-halved", "loss", "stem inner outer -", "l2|penalt|regulari", "l2-penalty", l2=0.01)
slip("no-smoothing", "loss", "-", "smooth", smoothing=0.0)
slip("stock-momentum", "update", "-", "rate", "momentum-with-a-changing-rate",
     optimizer=optimizers.SGD)

slip = partial(plant, "mobilenet")
slip("no-rescaling", "forward", "stem", "input|scal", rescale=False)
slip("epsilon", "forward", "stem_bn", "epsilon", epsilon=1e-5)
slip("relu-for-relu6", "forward", "stem_relu", "relu6|max_value", ceiling=None)
slip("even-padding", "forward", "pad stem", "pad", pad_both_sides=True)
slip("softmax-twice", "forward", "again", "softmax", softmaxes=2)

slip = partial(plant, "autoencoder")
slip("half-pixel-resize", "forward", "stretch", "pixel", "image-resize", resize=layers.Resizing)
slip("activation", "forward", "up", "tanh", activation="relu")
slip("default-epsilon", "update", "-", "epsilon", "adadelta-epsilon", epsilon=1e-7)
slip("default-rate", "update", "-", "rate", rate=0.001)
slip("other-loss", "loss", "-", "squared|mse", loss="binary_crossentropy")

slip = partial(plant, "segmenter")
slip("norm-axes", "forward", "norm", "ax[ei]s", "layer-norm", last_axis_only=True)
slip("concat-order", "forward", "join", "order", skip_first=True)
slip("encoder-not-frozen", "weights gradients update", "encoder", "train|frozen", frozen=False)
slip("stock-rmsprop", "update", "-", "start", "rmsprop-start", optimizer=optimizers.RMSprop)

slip = partial(plant, "text_cnn")
slip("no-dilation", "forward", "skips", "dilation", dilation=1)
slip("average-pool", "forward", "pool_0 pool_1 pool_2", "max", pool=layers.GlobalAveragePooling1D)
slip("padding", "forward", "pairs", "padding", padding="same")
slip("stock-adagrad", "update", "vectors -", "repeat", "repeated-ids",
     optimizer=partial(optimizers.Adagrad, epsilon=0.0))

slip = partial(plant, "lstm_tagger")
slip("lengths-ignored", "forward", "reader", "mask|length", masked=False)
slip("last-output-repeated", "forward", "reader", "zero", "outputs-past-the-end",
     zero_past_end=False)
slip("padding-counted", "loss", "-", "weight", "weighted-loss", reduction="sum_over_batch_size")
slip("clipped-one-by-one", "update gradients", "-", "global", "gradient-clipping", clip="clipnorm")
slip("no-clipping", "update gradients", "-", "clip", clip=None)

slip = partial(plant, "gru_classifier")
slip("reset-after", "weights forward", "both forward_gru backward_gru", "reset_after",
     "gru-weights", reset_after=True)
slip("lengths-ignored", "forward", "both forward_gru backward_gru", "mask|length", masked=False)
slip("default-decay", "update", "-", "rho|decay", rho=0.9)

slip = partial(plant, "language_model")
slip("id-0-masked", "forward", "letters lower", "mask", mask_zero=True)
slip("hard-gates", "forward", "upper", "sigmoid", gates="hard_sigmoid")
slip("backwards", "forward", "lower", "backward|revers", backwards=True)
slip("stock-momentum", "update", "letters -", "row", "untouched-rows", optimizer=optimizers.SGD)

slip = partial(plant, "transformer")
slip("exact-gelu", "forward", "expand", "gelu", "gelu-form", gelu="gelu")
slip("epsilon", "forward", "norm_2", "epsilon", "layer-norm", epsilon=1e-3)
slip("unscaled-attention", "forward", "attention", "divisor 2.449", divisor=1.0)
slip("untracked-variable", "weights", "positions -", r"tf\.Variable|add_weight",
     "variable-tracking", tracked=False)
slip("last-token", "forward", "answer norm_2", r"x\[:, 0\].*x\[:, -1\]", token=-1)
slip("default-beta", "update", "-", "beta", beta_2=0.999)
slip("decay-steps", "update", "-", "rate|decay", decay=100)

slip = partial(plant, "keras_forecaster")
slip("default-gates", "forward", "memory", "sigmoid", "hard-sigmoid", gates="sigmoid")
slip("new-hard-sigmoid", "forward", "memory", "sigmoid", "hard-sigmoid", gates="hard_sigmoid")
# fmt: on

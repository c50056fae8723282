"""The pairs' networks as lists of (kind, TF1 scope), which PyTorch and JAX each interpret."""

FLATTEN, RELU, SIGMOID, POOL, DROPOUT = (
    (kind, None) for kind in ["flatten", "relu", "sigmoid", "pool", "dropout"]
)
DROPOUT_RATE, NORM_MOMENTUM, NORM_EPSILON = 0.2, 0.99, 1e-3
LAYER_NORM_EPSILON = 1e-6
SGD_RATE, ADAM_BETAS, ADAM_EPSILON = 0.5, (0.9, 0.999), 1e-8


def dense(*scopes, activation=RELU):
    *hidden, last = scopes
    return [layer for scope in hidden for layer in [("dense", scope), activation]] + [
        ("dense", last)
    ]


def block(scope):
    return [("conv", f"{scope}/conv"), ("norm", f"{scope}/norm"), RELU]


# fmt: off
NETWORKS = {
    "softmax": [FLATTEN, *dense("logits")],
    "mlp_sigmoid": [FLATTEN, *dense("hidden_1", "hidden_2", "logits", activation=SIGMOID)],
    "mlp_dropout": [FLATTEN, ("dense", "hidden"), RELU, DROPOUT, *dense("logits")],
    "mlp_shallow": [FLATTEN, *dense("hidden", "logits")],
    "mlp_deep": [FLATTEN, *dense("hidden_1", "hidden_2", "logits")],
    "cnn": [("conv", "conv_1"), RELU, POOL, ("conv", "conv_2"), RELU, POOL,
            ("conv", "conv_3"), RELU, FLATTEN, *dense("hidden", "logits")],
    "cnn_batchnorm": [*block("block_1"), POOL, *block("block_2"), POOL, *block("block_3"),
                      FLATTEN, *dense("head/hidden", "head/logits")],
    "lstm": [("lstm", "rnn/lstm_cell"), *dense("logits")],
    "attention": [("block", None), FLATTEN, *dense("logits")],
    "titanic": dense("hidden_1", "hidden_2", "logits"),
}
# fmt: on


def adam_rate(model):
    return {"lstm": 0.005, "attention": 0.002}.get(model, 0.001)


def uses_sgd(model):
    return model == "softmax"

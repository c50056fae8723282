import keras
from keras import layers


def build():
    decay = keras.regularizers.L2(0.01)
    model = keras.Sequential(
        [
            keras.Input([32, 2]),
            layers.Conv1D(8, 7, name="filters"),
            layers.LeakyReLU(name="leak"),
            layers.GlobalAveragePooling1D(name="pool"),
            layers.Dense(16, "relu", kernel_regularizer=decay, name="hidden"),
            layers.Dense(3, name="state"),
        ]
    )
    model.compile(
        keras.optimizers.Adam(0.01, epsilon=1e-8),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=["accuracy"],
    )
    return model

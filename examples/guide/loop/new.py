import keras
import numpy as np
import tensorflow as tf
from keras import callbacks, layers


@keras.saving.register_keras_serializable()
class FineTuned(keras.Model):
    def train_step(self, data):
        x, y = data
        with tf.GradientTape() as tape:
            predicted = self(x, training=True)
            loss = self.compute_loss(x, y, predicted)
        weights = self.trainable_weights
        gradients = tape.gradient(loss, weights)
        self.optimizer.apply_gradients(
            (0.1 * g if "body" in w.path else g, w)
            for g, w in zip(gradients, weights, strict=True)
        )
        mean_loss = next(m for m in self.metrics if m.name == "loss")
        mean_loss.update_state(loss)
        return self.compute_metrics(x, y, predicted)


def build():
    x = keras.Input([6])
    body = layers.Dense(8, "tanh", name="body")(x)
    model = FineTuned(x, layers.Dense(1, name="head")(body))
    model.compile(keras.optimizers.SGD(0.1), "mean_squared_error")
    return model


if __name__ == "__main__":
    build().fit(
        np.random.rand(80, 6),
        np.random.rand(80, 1),
        batch_size=16,
        epochs=5,
        validation_split=0.2,  # the last 16 rows
        callbacks=[
            callbacks.ModelCheckpoint(
                "best.keras", save_best_only=True
            ),
            callbacks.EarlyStopping(patience=2),
        ],
    )

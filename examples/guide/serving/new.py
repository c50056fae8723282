import keras
import tensorflow as tf
from keras import layers


def build():
    sizes = keras.Input([4], name="sizes")
    logits = layers.Dense(3)(layers.Dense(10, "relu")(sizes))
    return keras.Model(sizes, logits)


def export(model, folder):
    def classify(inputs):
        spec = {"sizes": tf.io.FixedLenFeature([4], tf.float32)}
        logits = model(tf.io.parse_example(inputs, spec)["sizes"])
        names = [["oak", "ash", "elm"]]
        return {
            "classes": tf.tile(names, [tf.shape(logits)[0], 1]),
            "scores": tf.nn.softmax(logits),
        }

    archive = keras.export.ExportArchive()
    archive.track(model)
    records = tf.TensorSpec([None], tf.string, name="inputs")
    archive.add_endpoint("serving_default", classify, [records])
    archive.write_out(folder, verbose=False)


if __name__ == "__main__":
    export(build(), "by_hand")

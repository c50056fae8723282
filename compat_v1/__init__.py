"""The classifiers in TensorFlow 1. Needs only NumPy and `tf.compat.v1`; runs on Python 3.7."""

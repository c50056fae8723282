"""Keras 2 files, traced by `tf_keras` into a graph that means what their own version meant."""

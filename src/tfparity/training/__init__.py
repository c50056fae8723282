"""The compiled trainer, for any Keras model."""

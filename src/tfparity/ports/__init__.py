"""Loading, tracing and saving a Keras port."""

"""The batches and the weights that trials are made of."""

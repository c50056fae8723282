"""A graph as its author thought of it: layers, losses and optimizers."""

"""Recurrent loops and their gradients, rebuilt with as little as can be inside the loop."""

"""The batches and states on which the two sides are compared."""

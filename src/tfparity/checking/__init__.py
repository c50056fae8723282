"""Comparing a Keras port with its original, up to a verdict."""

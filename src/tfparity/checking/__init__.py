"""Checking a Keras port against its TF1 original, and converting the weights."""

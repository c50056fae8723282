"""Bring a raw graph to one spelling, as plain data, so that no idiom has to know the others."""

"""The parts of what `inspect` says: blocks, their formulas, and the short list of layers."""

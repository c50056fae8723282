"""Both sides as lifted models that can be run step by step, and the place where they differ."""

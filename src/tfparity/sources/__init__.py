"""Reading checkpoints, frozen graphs and SavedModels."""

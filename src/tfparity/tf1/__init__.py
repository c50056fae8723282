"""Reading TensorFlow 1 checkpoints, frozen graphs and SavedModels."""

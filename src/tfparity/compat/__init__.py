"""TF1's exact arithmetic as ordinary Keras 3 objects."""

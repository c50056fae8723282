"""The pairs, and one interface to the TF1 and the TF2 side of each."""

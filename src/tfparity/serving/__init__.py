"""Write a SavedModel in which the port answers under the old model's signatures."""

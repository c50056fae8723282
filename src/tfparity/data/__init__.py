"""Data sets and the user's own files, read into arrays."""

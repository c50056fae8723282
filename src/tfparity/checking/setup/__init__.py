"""Finding what is to be compared with what."""

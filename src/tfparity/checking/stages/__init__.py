"""The stages of a check, from the forward pass to the moving statistics."""

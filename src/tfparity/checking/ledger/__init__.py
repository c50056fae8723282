"""What a check must have exercised before it may say that the sides are equivalent."""

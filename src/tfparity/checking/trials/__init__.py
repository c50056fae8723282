"""Run both sides on the same samples, and compare what they give."""

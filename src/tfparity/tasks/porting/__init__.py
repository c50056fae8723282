"""The steps of `port`: what to port, the ways to write its training, and the folder."""

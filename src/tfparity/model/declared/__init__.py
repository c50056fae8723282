"""Layers that a Keras 2 config proposes. Each is proven against its ops, as an idiom's is."""

"""Rewrites of a traced step that pay on a CPU."""

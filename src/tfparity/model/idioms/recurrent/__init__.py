"""Recurrent layers: one step of a cell, then the loops and chains of steps that repeat it."""

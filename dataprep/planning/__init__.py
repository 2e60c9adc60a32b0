"""Lengths to batches: NumPy only, and no I/O."""

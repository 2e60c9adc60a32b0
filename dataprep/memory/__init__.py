"""Batch shapes to GPU bytes. docs/fit.md has the method."""

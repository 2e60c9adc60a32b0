"""The fast path, which tokenizes a whole chunk at once and must match the reference."""

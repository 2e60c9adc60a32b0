"""Collators, samplers and Trainer glue. The modules that `api` imports at once need no torch."""

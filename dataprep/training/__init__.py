"""Collators, samplers and Trainer glue. Only `dataloader`, `preflight`, `trainer` and `watch` need
torch to be imported."""

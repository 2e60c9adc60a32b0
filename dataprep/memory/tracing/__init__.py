"""Run a model on fake tensors to learn what it allocates. These modules import torch."""

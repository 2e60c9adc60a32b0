"""Collators, samplers and Trainer glue. torch is imported only when a tensor is made."""

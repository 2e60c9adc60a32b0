"""The glue to transformers' Trainer and its subclasses."""

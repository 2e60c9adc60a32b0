"""Batches of tensors for any loop: the collator, the sampler and the DataLoader."""

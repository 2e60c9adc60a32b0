"""What is read from a live model, or tried on it, before training starts."""

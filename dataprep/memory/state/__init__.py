"""What one GPU holds of the weights, the gradients and the optimizer, under each way of sharing."""

"""`dataprep.limit`: cut the batches of any trainer under a token budget, and keep its run."""

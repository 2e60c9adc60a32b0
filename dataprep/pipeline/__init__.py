"""The chunk task, its executors, and the resumable driver."""

"""Run a build: open the inputs, send each chunk to a worker as a task, and add up the results."""

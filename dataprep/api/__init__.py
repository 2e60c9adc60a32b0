"""The public functions and classes, and the operations that they share with the commands."""

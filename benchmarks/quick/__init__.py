"""recbench at sizes that take seconds: the part to run after a change."""

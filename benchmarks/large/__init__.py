"""Whole studies of large data, under a memory budget. They are timed on one core."""

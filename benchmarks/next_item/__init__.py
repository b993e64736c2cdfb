"""Benchmarks of the next-item models."""

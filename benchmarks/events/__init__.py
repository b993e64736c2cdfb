"""Benchmarks on logs of events."""

"""Metrics, ranking and significance."""

"""Readers, named and synthetic data sets, and splits."""

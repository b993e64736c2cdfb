"""Cosine similarity, distance, kernel weights and smoothing."""

"""Checks a study against its data, and lists its fits with their keys and their needs."""

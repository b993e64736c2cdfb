"""Chooses parameters from trials on validation rows."""

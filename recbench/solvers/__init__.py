"""Factorisation problems, and steps on them."""

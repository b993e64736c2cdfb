"""Finds the factors of many new users at once, with those of the items held fixed."""

"""Checks an output folder against itself, its data and another folder. It writes nothing."""

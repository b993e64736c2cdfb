"""The study file: its keys, where it is found, and the plug-ins that it names."""

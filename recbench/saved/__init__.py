"""The on-disk format of runs and fitted models, and using those models."""

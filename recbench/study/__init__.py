"""The study file, the runner, stopping and tuning."""

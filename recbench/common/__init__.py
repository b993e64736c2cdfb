"""What every layer shares: errors, limits, hashes, compiled kernels and long columns."""

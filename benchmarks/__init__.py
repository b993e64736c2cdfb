"""The asv benchmarks, in three parts: `quick`, `races` and `large`.

`sides` holds the programs that a race starts. `page` writes docs/results/performance.md.
"""

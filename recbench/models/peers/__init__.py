"""Models from other libraries, fitted on recbench's splits and scored by its metrics.

Each imports its library only when it is fitted. Its `fit_library` returns the library's own
fitted object, and `fit` turns that into a predictor with the same scores. A parameter's default
is the library's own. A search space holds those defaults, and the library's ranges if it has any.
"""

"""Hands asv a group of figures that one call measures, so a ratio's sides come from one run."""

import sys
from functools import wraps
from math import nan


class _Figures:
    """A subclass lists the names in `params`, and sets `setup_cache = measured(function)`."""

    param_names = ("figure",)
    timeout = 1800

    def track_figure(self, figures, name):
        return float(figures[name]) if figures else nan

    track_figure.unit = "as named"


def measured(function):
    """The function gives figures by name, or raises NotImplementedError if it lacks something."""

    @wraps(function)  # asv tells the groups apart by the function's line in its source
    def setup_cache(self):
        try:
            return function()
        except NotImplementedError as lack:
            print(f"Skipped: {lack}", file=sys.stderr)
            return {}

    return setup_cache


def compared(seconds, peer_seconds):
    return {"seconds": seconds, "peer seconds": peer_seconds, "speed-up": peer_seconds / seconds}


COMPARED = list(compared(1, 1))

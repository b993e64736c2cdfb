"""Last touches to a panel's axes. They stand apart, so that drawing them imports little."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LEAST_GAP = 1e-6  # smaller gaps are float32 rounding


def leave_margins(axes: "Axes") -> None:
    axes.margins(0.1)


def whole_steps(axes: "Axes") -> None:
    axes.locator_params("x", integer=True, nbins=6)


def frame_gaps(close: float, sound: Sequence[np.ndarray], axes: "Axes") -> None:
    highest = max((gaps.max() for gaps in sound), default=1.0)
    axes.set_ylim(LEAST_GAP / 2, 3 * max(highest, 0.1))
    axes.axhline(close, color="0.6", linewidth=0.7, zorder=1.8)


def frame_errors(sound: Sequence[np.ndarray], axes: "Axes") -> None:
    """The first steps are far off, and would squash the part that matters."""
    if sound:
        values = np.concatenate(sound)
        low = values.min()
        high = min(values.max(), max(1.5 * low, *(errors[-1] for errors in sound)))
        margin = 0.08 * max(high - low, 0.002 * high) or 1
        axes.set_ylim(low - margin, high + margin)

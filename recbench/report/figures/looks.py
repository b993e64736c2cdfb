"""Each model's colour and marker, which are the same in every figure of a study."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from recbench.report.datasets import DatasetResults

Look = dict[str, Any]  # keywords of matplotlib's `plot`

# From Okabe and Ito's and Paul Tol's sets, which readers with colour blindness can tell apart.
# There are ten colours and nine markers, so no two of ninety models look alike.
COLOURS = (
    *("#0072B2", "#009E73", "#CC79A7", "#56B4E9", "#000000"),
    *("#999933", "#882255", "#888888", "#332288", "#DDAA33"),
)
ACCENT = "#D55E00"
_MARKERS = "os^Dv<P>X"


def looks_of(datasets: Sequence["DatasetResults"]) -> dict[str, Look]:
    """By label. Ablations come last, so that adding one changes no other model's look."""
    from recbench.report.datasets import in_study_order  # the drawing process needs no pandas

    highlight = datasets[0].options.highlight
    rows = in_study_order(datasets, (row for data in datasets for row in data.rows))
    rows.sort(key=lambda row: bool(row.fits[0].ablation_of))
    others = dict.fromkeys(row.label for row in rows if row.label != highlight)
    looks: dict[str, Look] = {
        label: {"color": COLOURS[n % len(COLOURS)], "marker": _MARKERS[n % len(_MARKERS)]}
        | {"markersize": 3.2, "linewidth": 0.9}
        for n, label in enumerate(others)
    }
    if highlight:
        looks[highlight] = {
            "color": ACCENT,
            "marker": "*",
            "markersize": 7,
            "linewidth": 1.7,
            "zorder": 3,
        }
    return looks

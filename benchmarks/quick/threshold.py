"""What `min_similarity` saves in blocks, disk and time, and what it costs in accuracy."""

from recbench.models.ssvd.residual import ResidualSSVD
from recbench.models.ssvd.ssvd import SSVD
from recbench.solvers.als import ALS
from recbench.study.file.spec import Stop

from ..cases import LASTFM, SMALL, fresh_context, scores, split, timed
from ..solving import solve
from ..tracked import _Figures, measured

_MINIMUMS = (0.3,) if SMALL else (0.0, 0.3)
_MEASURES = ("blocks computed", "blocks stored", "MB", "seconds to prepare")
FIGURES = [f"{m} {f}" for m in _MINIMUMS for f in (*_MEASURES, "ssvd RMSE", "ssvd-residual RMSE")]


def thresholds():
    train, test = split(LASTFM)
    figures = {}
    for minimum in _MINIMUMS:
        for name, cls, reg_ratio in (("ssvd", SSVD, 0.001), ("ssvd-residual", ResidualSSVD, 0.0)):
            model = cls(min_similarity=minimum, reg_ratio=reg_ratio)
            with fresh_context() as context:
                seconds, prepared = timed(lambda: model.prepare(train, context))  # noqa: B023
                solution = solve(prepared.problem, ALS(), Stop(), rank=model.rank, seed=0)
                summary = scores(prepared.predictor(*solution.factors), train, test)
                stores = context.workspace.usage.stores
            figures[f"{minimum} {name} RMSE"] = summary["rmse"]
            if cls is SSVD:
                similarity, distance = (stores[f"item-{k}"][0] for k in ("similarity", "distance"))
                figures |= {
                    f"{minimum} blocks computed": len(similarity.blocks),
                    f"{minimum} blocks stored": len(similarity.sizes),
                    f"{minimum} MB": sum(sum(s.sizes.values()) for s in (similarity, distance))
                    / 1e6,
                    f"{minimum} seconds to prepare": seconds,
                }
    return figures


class Thresholds(_Figures):
    params = (FIGURES,)
    setup_cache = measured(thresholds)

"""Ranking on Gowalla, where a model need not pay for users × items."""

from recbench.blocks.engine import Engine
from recbench.data.training import training_of
from recbench.evaluation.protocol import Protocol
from recbench.evaluation.scoring import score
from recbench.evaluation.spec import EvaluateSpec
from recbench.models.baselines.popularity import Popularity
from recbench.models.factor.bpr import BPR
from recbench.models.factor.implicit import ImplicitMF
from recbench.solvers.als import ALS
from recbench.solvers.sgd import SGD
from recbench.study.file.source import find_study
from recbench.study.file.spec import Stop
from recbench.study.training.trainer import SolverPlan

from ..cases import GOWALLA, SMALL, WORKERS, data_spec, fastest, fitted, split
from ..tracked import _Figures, measured

_SPEC = EvaluateSpec(k=[20])


def _scoring_seconds(predictor, train, test, protocol):
    """From the predictor to the metrics. `protocol()` is on the clock, with what it draws."""
    options = {"seed": 0, "memory_bytes": 2**28, "rate": False, "rank": True}
    with Engine(WORKERS) as engine:
        return fastest(
            lambda: score(
                predictor, train, test, _SPEC, engine=engine, protocol=protocol(), **options
            ),
            repeats=2,
        )


def ranking():
    train, test = split(GOWALLA)
    plan = SolverPlan("als", ALS(), Stop(max_steps=4))
    factors = fitted(ImplicitMF(rank=8 if SMALL else 128), train, plan)

    def sampled():
        return Protocol().with_candidates(train, test, EvaluateSpec(negatives=99), 0, "test")

    return {
        "popularity seconds": _scoring_seconds(fitted(Popularity(), train), train, test, Protocol),
        "all items seconds": _scoring_seconds(factors, train, test, Protocol),
        "99 negatives seconds": _scoring_seconds(factors, train, test, sampled),
    }


class Ranking(_Figures):
    params = ([f"{what} seconds" for what in ("popularity", "all items", "99 negatives")],)
    setup_cache = measured(ranking)


def fold_in():
    """The fit takes a third of its default steps, since it is not what is timed."""
    how = {"kind": "held-out-users", "test": 0.1}
    study = find_study({"data": data_spec(GOWALLA), "split": how})
    dataset = study.load(None, 2**30, WORKERS)
    [held_out] = study.split_kind.make(dataset)
    train, test = training_of(dataset, held_out), dataset.rows.take(held_out.test)
    protocol = Protocol.of_split(dataset, held_out, train, _SPEC, 0)
    predictor = fitted(BPR(), train, SolverPlan("sgd", SGD(), Stop(max_steps=10)))
    return {"seconds": _scoring_seconds(predictor, train, test, lambda: protocol)}


class FoldIn(_Figures):
    params = (["seconds"],)
    setup_cache = measured(fold_in)

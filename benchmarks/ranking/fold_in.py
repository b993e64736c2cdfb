"""How long `mf-bpr` takes to fold in a tenth of Gowalla's users, and how well it then ranks."""

from recbench.blocks.engine import Engine
from recbench.data.training import training_of
from recbench.evaluation.protocol import Protocol
from recbench.evaluation.scoring import score
from recbench.models.factor.bpr import BPR
from recbench.solvers.sgd import SGD
from recbench.study.file.source import find_study
from recbench.study.file.spec import Stop
from recbench.study.training.trainer import SolverPlan, Trainer

from ..cases import REAL, SMALL, WORKERS, fresh_context, timed

FIGURES = ["seconds", "NDCG@20"]

_SYNTHETIC = {"name": "synthetic", "options": {"scale": 0.03 if SMALL else 1.0}}
_STUDY = {
    "data": {"name": "gowalla"} if REAL else _SYNTHETIC,
    "split": {"kind": "held-out-users", "test": 0.1},
    "evaluate": {"k": [20]},
}


def figures(steps=10):
    """The fit takes a third of its default steps, since it is not what is timed."""
    study = find_study(_STUDY)
    dataset, spec = study.load(None, 2**30, WORKERS), study.spec.evaluate
    [split] = study.split_kind.make(dataset)
    train = training_of(dataset, split)
    protocol = Protocol.of_split(dataset, split, train, spec, 0)
    plan = SolverPlan("sgd", SGD(), Stop(max_steps=steps))
    with fresh_context() as context:
        fit = Trainer(BPR(), train, context).fit(plan)
    histories = protocol.histories(train, ordered=False)
    seconds, folded = timed(lambda: fit.predictor.fold_in(histories))
    folded.fold_in = lambda histories: folded  # scoring need not do it again
    summary = score(
        folded, train, dataset.rows.take(split.test), spec, protocol=protocol,
        engine=Engine(), seed=0, memory_bytes=2**27, rate=False, rank=True,
    ).summary  # fmt: skip
    return {"seconds": seconds, "NDCG@20": summary["ndcg@20"]}


if __name__ == "__main__":
    print(figures())

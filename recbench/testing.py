"""The contract that every model, solver and metric keeps. Plug-in authors call it from tests.

Each check raises `AssertionError` with the promise that was broken.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from operator import methodcaller
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

import numpy as np
from scipy import sparse

from recbench import registry
from recbench.blocks.cache import Cache
from recbench.blocks.engine import Engine
from recbench.blocks.memory import MemoryPlan
from recbench.blocks.workspace import Workspace
from recbench.data.dataset import Dataset, Rows, Side, Split, Tags
from recbench.data.sequences import number_events
from recbench.data.splits.kinds import NoSplit
from recbench.data.training import Training
from recbench.evaluation.metrics import ErrorMetric
from recbench.evaluation.ranking import top_k
from recbench.evaluation.scoring import score
from recbench.evaluation.spec import EvaluateSpec
from recbench.models.factor.model import FactorModel
from recbench.models.model import Context, Model
from recbench.predictors.factor import FactorPredictor
from recbench.predictors.predictor import Predictor
from recbench.saved.arrays import NotSavable, pack, unpack
from recbench.saved.predictor_classes import predictor_class
from recbench.serving.model import FittedModel
from recbench.serving.storage import SAVED_TYPES
from recbench.study.file.spec import Stop, StudySpec
from recbench.study.planning.keys import Fit
from recbench.study.planning.run_plan import accepts
from recbench.study.planning.runs import plan_runs
from recbench.study.planning.task import Task
from recbench.study.running.fit import run_fit
from recbench.study.running.worker import Worker
from recbench.study.training.loop import run_steps
from recbench.study.training.solver_steps import SolverSteps
from recbench.study.training.trainer import input_of
from recbench.study.tuning.choice import Choice

_USERS, _ITEMS, _TAGS = 9, 12, 4
_STEPS = 15
_MODEL_OF_KIND = {"sparse": "mf", "dense": "ssvd", "implicit": "mf-implicit", "pairwise": "mf-bpr"}


def check_model(name: str, params: dict[str, Any] | None = None, solver: str | None = None) -> None:
    """Fit a registered model to awkward data, and check its scores, its lists and its saving.

    Parameters
    ----------
    name : str
        The name under which the model is registered.
    params : dict, optional
        Its parameters.
    solver : str, optional
        Stands in place of its default solver, if it has one.
    """
    cls = registry.models.get(name)
    params = params or {}
    ratings, signed = sample_training(1, 5), sample_training(-2, 2)
    cases: dict[str, tuple[Training, dict[str, Any]]] = {
        "unseen users and items": (ratings, {}),
        "zero and negative values": (signed, {}),
        "all values equal": (sample_training(3, 3), {}),
        "no side data": (sample_training(1, 5, side_data=False), {}),
        "a rank above the matrix's size": (ratings, {"rank": _ITEMS + 3}),
        "reg = 0": (ratings, {"reg": 0.0}),
    }
    if cls.reads_order:
        cases["repeated items"] = _with_repeats(ratings), {}
    for case, (train, changes) in cases.items():
        if all(accepts(cls, name, value) for name, value in changes.items()):
            with _worker(threads=1) as worker:
                predictor = _fit(name, params | changes, solver, train, worker)
                _checked_scores(predictor, f"{name}, with {case}")

    model, answers = cls.parse(params, name), []
    for threads in (1, 3):
        with _worker(threads) as worker:
            predictor = _fit(name, params, solver, ratings, worker)
            answers.append(_checked_scores(predictor, name))
            if model.is_built_in or model.folds_in:
                _check_folding_in(model, predictor, name)
    _require(
        np.allclose(answers[0], answers[1], rtol=1e-3, atol=1e-3),
        f"{name}: one seed must give one answer, in a second fit and at any worker count",
    )


def check_solver(name: str) -> None:
    """Run a registered solver on each kind of problem that it claims to solve.

    Parameters
    ----------
    name : str
        The name under which the solver is registered.
    """
    solver = registry.solvers.get(name)()
    for kind in solver.solves:
        check_model(_MODEL_OF_KIND[kind], solver=name)
        model = registry.models.get(_MODEL_OF_KIND[kind])(rank=3)
        with _worker(threads=1) as worker:
            context = Context(7, worker.workspace.engine, worker.workspace)
            prepared = model.prepare(input_of(model, sample_training(1, 5)), context)
            stop, problem = Stop(max_steps=100), prepared.problem
            steps = SolverSteps(
                prepared, solver, stop, rank=3, seed=7, start_scale=model.start_scale
            )
            trained = run_steps(steps, stop)
            objective = problem.objective(*steps.snapshot())
        _require(
            abs(objective - trained.measures["objective"]) <= 1e-5 * problem.energy,
            f"{name}: the loss that it reports on a {kind} problem is not that of its factors",
        )
        _require(
            objective < 0.9 * trained.trace[0]["objective"],
            f"{name}: 100 steps must lower the objective of a {kind} problem",
        )


def check_metric(name: str) -> None:
    """Score perfect and wrong answers with a registered metric. Any finite scale will do.

    Parameters
    ----------
    name : str
        The name under which the metric is registered.
    """
    metric, train = registry.metrics.get(name), sample_training(1, 5)
    truth = np.random.default_rng(1).uniform(1, 5, train.shape)
    users = np.flatnonzero(train.user_counts <= _ITEMS - 5).astype(np.int32)
    by_score = np.argsort(np.where(train.matrix().toarray() > 0, np.inf, -truth))[users]
    of_lists, results = not issubclass(metric, ErrorMetric), []
    for is_perfect in (True, False):
        # The lists stay the same and only their hits change, so a metric that ignores hits ties.
        places = [0, 1] if is_perfect or not of_lists else [3, 4]
        user = np.repeat(users, 2)
        item = np.sort(by_score[:, places]).ravel().astype(np.int32)
        values = truth[user, item]
        scores = truth if is_perfect or of_lists else -truth
        summary = score(
            FactorPredictor.of_factors(scores, np.eye(_ITEMS)), train,
            Rows(user, item, values, values), EvaluateSpec(k=[3], metrics=[name]),
            engine=Engine(), seed=0, memory_bytes=2**24, rate=True, rank=True,
        ).summary  # fmt: skip
        results.append(summary.get(name, summary.get(f"{name}@3", np.nan)))
    _require(bool(np.isfinite(results).all()), f"{name}: it must give a finite score")
    if metric.higher_is_better is not None:
        gain = (results[0] - results[1]) * (1 if metric.higher_is_better else -1)
        _require(gain >= 0, f"{name}: `higher_is_better` must favour the perfect predictor")


def sample_training(low: int, high: int, side_data: bool = True, seed: int = 0) -> Training:
    """Tiny data with whole values from `low` to `high`. The last user and item have no rating."""
    generator = np.random.default_rng(seed)
    user, item = np.nonzero(generator.random((_USERS - 1, _ITEMS - 1)) < 0.5)
    values = generator.integers(low, high, len(user), endpoint=True).astype(np.float64)
    time = np.random.default_rng(seed).permutation(len(user)).astype(np.float64)
    place = number_events(user, time, np.arange(len(user)))
    rows = Rows(user.astype(np.int32), item.astype(np.int32), values, values, time, place=place)
    user_ids, item_ids, tag_ids = (
        np.array([str(n + 1) for n in range(size)], object) for size in (_USERS, _ITEMS, _TAGS)
    )
    if not side_data:
        return Training(rows, Side(user_ids), Side(item_ids), split="sample")
    friends = np.triu(generator.random((_USERS, _USERS)) < 0.3, 1)
    links = sparse.csr_array((friends | friends.T).astype(np.float32))
    owner, tag = np.nonzero(generator.random((_ITEMS, _TAGS)) < 0.3)
    tags = Tags(owner.astype(np.int32), tag.astype(np.int32), tag_ids, tag_ids)
    return Training(rows, Side(user_ids, links=links), Side(item_ids, tags=tags), split="sample")


def _with_repeats(train: Training) -> Training:
    """Each event comes twice in a row."""
    events = train.rows.take(np.repeat(np.arange(len(train.rows)), 2))
    assert events.time is not None
    place = number_events(events.user, events.time, np.arange(len(events)))
    return replace(train, ordered=replace(events, place=place))


@contextmanager
def _worker(threads: int) -> Iterator[Worker]:
    plan = MemoryPlan(2**30, threads, fixed_block=5)
    with (
        TemporaryDirectory() as folder,
        Engine(threads) as engine,
        Workspace(engine, Cache(folder), plan) as workspace,
        Worker(workspace) as worker,
    ):
        yield worker


def _fit(
    name: str, params: dict[str, Any], solver: str | None, train: Training, worker: Worker
) -> Predictor:
    """As a study would, on a split that holds nothing out."""
    takes_solver = solver and issubclass(registry.models.get(name), FactorModel)
    table = {"model": name, "params": params} | ({"solvers": solver} if takes_solver else {})
    spec = StudySpec.parse({"stop": {"max_steps": _STEPS}, "runs": [table]}, name)
    (run,) = plan_runs(spec, Path.cwd())
    dataset = Dataset("sample", train.rows, train.users, train.items, ordered=train.ordered)
    rows = np.arange(len(train.rows), dtype=np.int32)
    split = Split(train.split, rows, rows[:0])
    task = Task(run, split, dataset, NoSplit(), spec.evaluate, 0, "", worker.workspace.plan)
    fitted = run_fit(task, Fit(name, "", run, run.solvers[0], split), Choice(), worker).model
    if not isinstance(fitted, FittedModel):
        raise AssertionError(f"{solver or name} diverged on {run.model!r}")
    return fitted.predictor


def _checked_scores(predictor: Predictor, what: str) -> np.ndarray:
    users, items = np.indices((_USERS, _ITEMS), np.int32).reshape(2, -1)
    pairs = np.asarray(predictor.predict(users, items))
    _require(pairs.shape == users.shape, f"{what}: predict must give one score per pair")
    _require(bool(np.isfinite(pairs).all()), f"{what}: every pair must get a finite score")
    _require(
        _are_close(_all_scores(predictor), pairs.reshape(_USERS, _ITEMS)),
        f"{what}: score_users and predict must agree",
    )
    _check_lists(predictor.for_ranking(), what)
    _check_saving(predictor, what)
    return pairs


def _check_lists(predictor: Predictor, what: str) -> None:
    seen = sample_training(1, 5).matrix()
    items, best = top_k(
        predictor, seen, np.arange(_USERS), 3, engine=Engine(), seed=0, memory_bytes=2**24
    )
    unseen = np.where(seen.toarray() > 0, -np.inf, _all_scores(predictor))
    _require(
        _are_close(best, -np.sort(-unseen)[:, :3])
        and _are_close(best[items >= 0], np.take_along_axis(unseen, items, axis=1)[items >= 0]),
        f"{what}: top_k must list the unseen items that score_users puts first",
    )
    if predictor.ranking == "full":
        cells = predictor.score_candidates(np.arange(_USERS), seen, 2**24)
        _require(
            _are_close(cells, _all_scores(predictor)[seen.nonzero()]),
            f"{what}: score_candidates and score_users must agree",
        )
    if (folded := predictor.folded_in(_histories(predictor))) is None:
        return
    _require(
        bool(np.isfinite(scores := _all_scores(folded)).all()),
        f"{what}: a new user's history must give finite scores, even if it is empty",
    )
    if predictor.reads_order:
        backwards = predictor.folded_in(_histories(predictor).take(np.arange(_USERS)[::-1]))
        _require(
            backwards is not None and _are_close(_all_scores(backwards)[::-1], scores),
            f"{what}: fold_in must score each sequence by itself, whatever its row",
        )


def _histories(predictor: Predictor) -> Any:
    train = sample_training(1, 5)
    return train.sequences if predictor.reads_order else train.matrix()


def _check_folding_in(model: Model, predictor: Predictor, what: str) -> None:
    if model.can_fold_in() and predictor.ranking == "full":
        ranker = predictor.for_ranking()
        _require(
            ranker.folded_in(_histories(ranker)) is not None,
            f"{what}: it says that it folds in, so its predictor's fold_in must give a predictor",
        )


def _check_saving(predictor: Predictor, what: str) -> None:
    with TemporaryFile() as file:
        try:
            description = pack(predictor, file)
        except NotSavable as reason:
            _require(not reason.args, f"{what}: {reason}")
            return
        file.seek(0)
        restored = unpack(description, file, SAVED_TYPES, predictor_class)
    for form in (lambda one: one, methodcaller("for_ranking")):
        _require(
            _are_close(_all_scores(form(restored)), _all_scores(form(predictor))),
            f"{what}: from_arrays must give back the predictor that to_arrays described",
        )


def _all_scores(predictor: Predictor) -> np.ndarray:
    return np.asarray(predictor.score_users(np.arange(_USERS, dtype=np.int32)))


def _are_close(found: np.ndarray, expected: np.ndarray) -> bool:
    return found.shape == expected.shape and np.allclose(found, expected, 1e-4, 1e-4)


def _require(holds: bool, promise: str) -> None:
    if not holds:
        raise AssertionError(promise)

"""The split `next-item` against a plain reference, and what its studies show to a model."""

from collections import defaultdict
from io import BytesIO
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import recbench
from recbench import InputError, registry
from recbench.data.splits.export import split_files
from recbench.data.training import training_of
from recbench.evaluation.protocol import Protocol
from recbench.saved.results import load_results
from recbench.study.file.source import find_study
from recbench.study.listener import Listener
from recbench.study.planning.resources import Resources
from recbench.study.planning.study_plan import plan_study

pytestmark = pytest.mark.usefixtures("no_report")

EVENTS = st.tuples(st.integers(0, 3), st.integers(0, 7), st.integers(1, 12))  # user, item, time
LOGS = st.lists(EVENTS, min_size=14, max_size=30)


def study_of(log, runs=("markov",), evaluate=None, **split):
    ratings = pd.DataFrame(log, columns=["user", "item", "timestamp"])
    return {
        "data": {"ratings": {"path": ratings, "columns": [0, 1], "time": 2}},
        "split": {"kind": "next-item"} | split,
        "evaluate": evaluate or {"seen": "allowed", "k": [2]},
        "runs": [{"model": run} if isinstance(run, str) else run for run in runs],
    }


def task_of(study):
    planned = plan_study(find_study(study), Resources.of(workers=1), (), Listener())
    return planned.task(planned.runs[0], planned.splits[0])


def by_user(log):
    events = defaultdict(list)
    for user, item, time in sorted(log, key=lambda event: event[2]):
        events[user].append((item, time))
    return events


def named(train, sequences):
    users, items = train.users.ids.astype(int), train.items.ids.astype(int)
    return {users[u]: items[sequences[u]].tolist() for u in np.flatnonzero(sequences.lengths)}


def shown(train, held_out, protocol):
    """The training sequences, the histories at test time, and the items to predict."""
    histories = protocol.histories(train, ordered=True)
    assert (protocol.histories(train, ordered=False) != histories.matrix()).nnz == 0
    users, items = train.users.ids[held_out.user], train.items.ids[held_out.item]
    targets = dict(zip(users.astype(int), items.astype(int), strict=True))
    return named(train, train.for_model(rates=False).sequences), named(train, histories), targets


def final_and_trial(study):
    task = task_of(study)
    protocol = Protocol.of_split(task.dataset, task.split, task.train, task.evaluate, 0)
    (fold,), _ = task.validation.folds(task.run.tuning)
    return shown(task.train, task.test, protocol), shown(fold.train, fold.held_out, fold.protocol)


def plainly(events, trained, tested):
    """The same from lists. `trained` counts each user's training events."""
    sequences = {u: [item for item, _ in events[u][:n]] for u, n in trained.items() if n}
    known = {item for items in sequences.values() for item in items}
    earlier = {u: own[: len(own) - (u in tested)] for u, own in events.items()}
    histories = {u: [item for item, _ in own if item in known] for u, own in earlier.items()}
    targets = {user: events[user][-1][0] for user in tested}
    return sequences, {u: items for u, items in histories.items() if items}, targets


@pytest.mark.slow
@given(LOGS, st.booleans())
@settings(max_examples=20)
def test_the_last_event_is_tested_and_the_one_before_validates(log, refit):
    events = by_user(log)
    tested = {user for user, own in events.items() if len(own) >= 3}
    past = {user: own[: len(own) - (user in tested)] for user, own in events.items()}
    earlier = {user: len(own) - (user in tested) for user, own in past.items()}
    trained = {user: len(own) for user, own in past.items()} if refit else earlier
    expected = plainly(events, trained, tested), plainly(past, earlier, tested)
    assert final_and_trial(study_of(log, refit=refit)) == expected


@pytest.mark.slow
@given(LOGS, st.lists(EVENTS, max_size=6), st.booleans())
@settings(max_examples=15)
def test_no_event_after_the_cut_reaches_a_fit_or_a_trial(log, more, refit):
    before = [event for event in log if event[2] <= 8]
    assume(len(before) < len(log) and len({time for *_, time in before}) > 1)
    final, trial = final_and_trial(study_of(log, cut=8, refit=refit))
    other_future = before + [(user, item, time + 8) for user, item, time in [*more, (0, 0, 1)]]
    other_final, other_trial = final_and_trial(study_of(other_future, cut=8, refit=refit))
    assert (other_final[0], other_trial) == (final[0], trial)

    events, past = by_user(log), by_user(before)
    earlier = {user: len(trial[0].get(user, ())) for user in past}
    last_trained = max(past[user][n - 1][1] for user, n in earlier.items() if n)
    assert all(time > last_trained for user, n in earlier.items() for _, time in past[user][n:])
    assert trial == plainly(past, earlier, {u for u in past if earlier[u] < len(past[u])})
    trained = {user: len(own) for user, own in past.items()} if refit else earlier
    assert final == plainly(events, trained, {user for user, _, time in log if time > 8})


# Users walk round a ring of 12 items, each from another start. The last two events tie.
RING = [(user, (user + step) % 12, min(step, 3)) for user in range(24) for step in range(5)]


class Spy(recbench.Model):
    reads_order: ClassVar[bool] = True
    predicts_ratings: ClassVar[bool] = False
    lengths: ClassVar[list] = []
    unused: int = 0

    def iterate(self, train, context):
        self.lengths.append(set(train.sequences.lengths.tolist()))
        while True:
            yield lambda: registry.models.get("markov")().fit(train, context)


@pytest.mark.slow
@pytest.mark.parametrize("refit", [True, False])
def test_a_study_tunes_and_stops_on_validation_events(tmp_path, refit):
    registry.models.register("spy")(Spy)
    Spy.lengths.clear()
    spy = {"model": "spy", "tune": {"unused": [0, 1]}, "stop": {"metric": "auto", "patience": 1}}
    study = study_of(RING, [spy, "ease", "baseline"], {"k": [1]}, refit=refit)
    try:
        results = recbench.run(study, out=tmp_path)
    finally:
        registry.models.unregister("spy")
    assert Spy.lengths == [{3}, {3}, {4 if refit else 3}]
    scores = results.set_index("label")["hit_rate@1"]
    assert scores["spy"] == 1 and scores.notna().all() and len(scores) == 3
    assert "100% of the test events have the same time" in load_results(tmp_path).manifest.protocol


def test_the_export_is_in_order_and_its_lists_come_back(tmp_path):
    task = task_of(study_of(RING[::-1], refit=False))
    files = dict(split_files(task.dataset, [task.split]))
    table = lambda name: pd.read_csv(BytesIO(files[f"next-item/{name}.csv"]))  # noqa: E731
    of_user = lambda name: table(name).query("user == 10")["item"].tolist()  # noqa: E731
    names = "train", "history", "test", "tuning/validation"
    assert list(map(of_user, names)) == [[10, 11, 0], [2], [1], [2]]
    table("test").assign(rank=1)[["user", "item", "rank"]].to_csv(tmp_path / "a.csv", index=False)
    run = {"model": "precomputed", "params": {"rankings": str(tmp_path / "a.csv")}}
    results = recbench.run(study_of(RING[::-1], [run], refit=False), out=tmp_path / "out")
    assert results["hit_rate@2"].tolist() == [1]


def test_captions_count_what_is_left_out(tmp_path):
    log = [(0, 0, 1), (0, 1, 2), (1, 1, 3), (1, 9, 5), (1, 0, 6), (0, 1, 7)]
    results = recbench.run(study_of(log, evaluate={"k": [1]}, cut=4), out=tmp_path)
    assert "1 event is left out of the histories" in load_results(tmp_path).manifest.protocol
    assert "1 event is left out of the test" in load_results(tmp_path).manifest.protocol
    assert results["n_ranked_users"].tolist() == [1]


@pytest.mark.parametrize("kind", ["held-out-users", "random", "temporal"])
def test_other_splits_give_sequences_with_repeats_and_keep_their_hashes(kind):
    log = RING + [(user, user % 12, 9) for user in range(24)]
    task, plain = (task_of(study_of(log, [run], kind=kind)) for run in ("markov", "popularity"))
    assert (task.dataset.digest, task.split.digest) == (plain.dataset.digest, plain.split.digest)
    assert plain.dataset.ordered is None and plain.dataset.rows.place is None
    train = task.train
    protocol = Protocol.of_split(task.dataset, task.split, train, task.evaluate, 0)
    parts = [(train.rows, train.sequences)]
    parts += [(protocol.history, protocol.histories(train, True))] if protocol.history else []
    for rows, sequences in parts:
        end = rows.time.max() if kind == "temporal" else 9
        pairs = set(zip(rows.user.tolist(), rows.item.tolist(), strict=True))
        kept = by_user(event for event in log if event[:2] in pairs and event[2] <= end)
        assert named(train, sequences) == {u: [i for i, _ in own] for u, own in kept.items()}


def test_the_order_of_equal_times_is_in_a_sequential_models_key():
    def keys(log):
        study = study_of(log, ["markov", "popularity"], kind="random")
        planned = plan_study(find_study(study), Resources.of(workers=1), (), Listener())
        return [fit.key for fit in planned.fits]

    assert [a == b for a, b in zip(keys(RING), keys(RING[::-1]), strict=True)] == [False, True]


@pytest.mark.parametrize(("model", "kind"), [("markov", "random"), ("ease", "next-item")])
def test_data_with_no_order_is_refused(model, kind):
    study = study_of(RING, [model], kind=kind)
    study["data"]["ratings"]["time"] = False
    with pytest.raises(InputError, match=r"`time`.*`row_order = true`"):
        task_of(study)


@pytest.mark.parametrize(
    ("log", "split", "message"),
    [
        (RING[:2], {}, "three events or more"),
        (RING, {"cut": 3}, "has no test rows"),
        (RING, {"validation": 0.3}, "needs `cut`"),
        ([(0, 0, time) for time in range(4)], {}, 'seen = "allowed"'),
    ],
)
def test_a_split_with_nothing_to_test_is_refused(log, split, message):
    with pytest.raises(InputError, match=message):
        task_of(study_of(log, evaluate={"k": [1]}, **split))


def test_fit_takes_ordered_data():
    model = recbench.fit("markov", study_of(RING)["data"])
    assert model.recommend(3, k=1).items["item"].tolist() == [8]


@pytest.mark.parametrize(
    ("values", "is_log"), [(None, True), ([1, 1, 1, 2, 7], True), ([1, 2, 3, 4, 5], False)]
)
def test_a_bare_file_of_events_gets_a_split_by_time(values, is_log, tmp_path):
    table = pd.DataFrame(RING, columns=["user", "item", "timestamp"])
    table["timestamp"] = 10**9 + np.random.default_rng(0).permutation(len(table))
    if values:
        table.insert(2, "rating", values * 24)
    spec = plan_study(find_study(table), Resources.of(workers=1), (), Listener()).study.spec
    models = {run.model for run in spec.runs}
    assert spec.split["kind"] == ("next-item" if is_log else "random")
    assert ({"ease", "pctm"} <= models, "mf" in models) == (is_log, not is_log)
    recbench.export_splits(table, tmp_path)
    assert (tmp_path / "next-item").is_dir() == is_log


def test_a_named_data_set_has_the_papers_split(real_data):
    study = find_study({"data": {"name": "amazon-beauty"}})
    data = study.load(real_data, 2**30, 1)
    (split,) = study.split_kind.make(data)
    train = training_of(data, split)
    assert (train.shape, len(split.test), len(data.rows)) == ((22363, 12101), 22363, 198502)
    assert named(train, train.sequences)[2] == [6, 7, 8, 9, 10, 4]
    with pytest.raises(InputError, match="no times"):
        find_study({"data": {"name": "amazon-beauty"}, "split": {"cut": 0.9}}).split_kind  # noqa: B018


@pytest.mark.parametrize(
    ("fold_in", "message"),
    [(lambda self: self, "must take one argument"), (lambda self, x: x, "gave a ndarray")],
)
def test_a_wrong_fold_in_is_told_its_form(fold_in, message):
    predictor = type("Own", (recbench.Predictor,), {"fold_in": fold_in})()
    with pytest.raises(TypeError, match=f"Own.fold_in {message}"):
        predictor.folded_in(np.ones((1, 2)))

"""The counting models against plain loops over the events."""

import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import recbench
from recbench.blocks.engine import Engine
from recbench.blocks.memory import MemoryPlan
from recbench.data.dataset import Rows, Side, Tags
from recbench.data.sequences import Sequences
from recbench.data.training import Training
from recbench.models.model import Context, Search
from recbench.models.transitions import model as counting
from recbench.models.transitions.counts import Transitions
from recbench.models.transitions.markov import Markov
from recbench.models.transitions.pctm import PCTM
from recbench.models.transitions.rules import SequentialRules
from recbench.models.transitions.smooth import SmoothTransitions
from recbench.neighbors.top_k import select_top_k, tie_keys
from recbench.study.file.shipped_studies import shipped_studies
from recbench.study.file.source import open_study
from recbench.study.planning.runs import plan_runs
from tests.neighbors.plain import plain_top
from tests.support import generators

ITEMS = 12  # the last has no event
logs = st.lists(st.lists(st.integers(0, ITEMS - 2), max_size=14), min_size=1, max_size=8).filter(
    any
)
lengths = st.sampled_from([1, 2, 5, 40])
shares = st.sampled_from([0.3, 1.0])
pctm_settings = st.fixed_dictionaries(
    dict.fromkeys(("window", "history", "recent", "neighbors"), lengths)
    | dict.fromkeys(("gap_power", "gap_decay", "recent_share", "recency_decay"), shares)
    | dict.fromkeys(("prior", "popularity_weight"), st.sampled_from([0.5, 20]))
)


def sequences_of(log, items=ITEMS):
    starts = np.cumsum([0, *map(len, log)])
    return Sequences(starts, np.concatenate(log).astype(np.int32), items)


def training(log, tags=None, items=ITEMS):
    def names(count):
        return np.arange(count).astype(str).astype(object)

    sequences = sequences_of(log, items)
    user, item = (ids.astype(np.int32) for ids in sequences.matrix().nonzero())
    if tags is not None:
        tags = Tags(*(ids.astype(np.int32) for ids in tags.nonzero()), *[names(tags.shape[1])] * 2)
    rows = Rows(user, item, *[np.ones(len(user))] * 2)
    train = Training(rows, Side(names(len(log))), Side(names(items), tags=tags), True)
    vars(train)["sequences"] = sequences
    return train


def fit(model, train, search=None):
    return model.fit(train, Context(engine=Engine(1), search=search))


def plain_counts(log, gaps):
    counts = np.zeros((ITEMS, ITEMS))
    for items in log:
        for at, earlier in enumerate(items):
            for gap, later in zip(gaps, items[at + 1 :], strict=False):
                counts[earlier, later] += gap
    return counts


def plain_sums(histories, matrix, weights_of):
    """`weights_of(n)` weighs the newest of n events, the very newest first."""
    sums = np.zeros((len(histories), ITEMS))
    for user, items in enumerate(histories):
        for weight, item in zip(weights_of(len(items)) if items else (), items[::-1], strict=False):
            sums[user] += weight * matrix[item]
    return sums


def plain_pctm(model, log, histories):
    def weights_of(length):
        length = min(length, model.history)
        weights = model.recency_decay ** np.arange(min(length, model.recent))
        weights /= weights.sum()
        if not (older := length - len(weights)):
            return weights
        return [*(model.recent_share * weights), *[(1 - model.recent_share) / older] * older]

    gaps = [d**-model.gap_power * model.gap_decay ** (d - 1) for d in range(1, model.window + 1)]
    counts = plain_top(plain_counts(log, gaps), model.neighbors)
    events = np.bincount([item for items in log for item in items], minlength=ITEMS)
    sums = plain_sums(histories, np.log(1 + counts * ITEMS / model.prior), weights_of)
    return sums + model.popularity_weight * np.log(1 + events)


def check(model, train, log, new, plain):
    """The scores and lists of the training users, and of new ones."""
    fitted = fit(model, train)
    for histories, predictor in ((log, fitted), (new, fitted.fold_in(sequences_of(new)))):
        users = np.arange(len(histories), dtype=np.int32)
        scores = predictor.score_users(users)
        np.testing.assert_allclose(scores, plain(histories), rtol=1e-4, atol=1e-4)
        asked = sequences_of(histories).matrix(), 5, tie_keys(0, users)
        np.testing.assert_array_equal(predictor.top_k(users, *asked), select_top_k(scores, *asked))


@given(logs, lengths, st.sampled_from([0.0, 0.5]), st.sampled_from([1, 3]))
def test_counts(log, k, backward, workers):
    gaps = np.array([4.0, 2, 1, 0])
    counts, source = plain_counts(log, gaps), Transitions(sequences_of(log), gaps, backward)
    with Engine(workers) as engine:
        lists = source.lists(k, engine)
    np.testing.assert_array_equal(lists.toarray(), plain_top(counts + backward * counts.T, k))


@given(logs, logs)
def test_markov(log, new):
    counts = plain_counts(log, [1])
    check(Markov(), training(log), log, new, lambda h: plain_sums(h, counts, lambda _: [1]))


@given(logs, logs, lengths, lengths, lengths, st.sampled_from([0.0, 2.0]))
def test_sequential_rules(log, new, window, neighbors, history, power):
    model = SequentialRules(
        window=window, neighbors=neighbors, history=history, history_power=power
    )
    gaps = [1 / np.log10(d + 1.7) for d in range(1, window + 1)]
    rules = plain_top(plain_counts(log, gaps), neighbors)
    weights = [j**-power for j in range(1, history + 1)]
    check(model, training(log), log, new, lambda h: plain_sums(h, rules, lambda _: weights))


@given(logs, logs, pctm_settings)
def test_pctm(log, new, settings):
    model = PCTM(**settings)
    check(model, training(log), log, new, lambda histories: plain_pctm(model, log, histories))


def cosines(vectors):
    unit = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)
    return unit @ unit.T


def normalized(edges):
    roots = np.sqrt(np.maximum((edges + edges.T).sum(axis=1), 1e-30))
    return (edges + edges.T) / np.outer(roots, roots)


@given(logs, logs, pctm_settings, generators, st.booleans())
def test_smooth_transitions(log, new, settings, generator, has_tags):
    model = SmoothTransitions(**settings, smoothing=0.7, walk_neighbors=2 * ITEMS)
    tags = generator.random((ITEMS, 4)) < 0.4
    tags[0] = True
    train = training(log, tags if has_tags else None)
    events = np.bincount(train.sequences.items, minlength=ITEMS)

    vectors = tags if has_tags else train.matrix().toarray().T
    rarity = ITEMS / np.maximum(vectors.sum(axis=0), 1)
    similar = (
        cosines(vectors * np.sqrt(np.log(1 + rarity))) ** 2 * (1 - np.eye(ITEMS)) * (events > 0)
    )
    similar /= similar.sum(axis=1, keepdims=True) + 1
    graph = normalized(plain_counts(log, np.arange(1, 11) ** -0.5))
    graph += model.item_weight * normalized(similar)
    walks = graph @ graph * (1 - np.eye(ITEMS))
    smooth = model.walk_weight * np.log(1 + walks * model.walk_neighbors / model.walk_prior)
    smooth += has_tags * model.tag_weight * cosines(vectors * np.log(rarity))
    newest = plain_sums(log, np.eye(ITEMS), lambda _: 0.5 ** np.arange(8)).sum(axis=0)
    trends = np.log((1 + newest) / (1 + events * newest.sum() / events.sum()))

    def weights_of(length):
        weights = model.smooth_decay ** np.arange(min(length, model.history))
        return weights / weights.sum()

    def plain(histories):
        added = plain_sums(histories, smooth, weights_of) + model.trend_weight * trends
        return plain_pctm(model, log, histories) + 0.7 * added

    check(model, train, log, new, plain)


def random_log(users, events, items):
    return list(np.random.default_rng(0).integers(0, items, (users, events)))


@pytest.mark.parametrize(
    ("cls", "second"),
    [
        (SequentialRules, {"neighbors": 2}),
        (PCTM, {"prior": 3}),
        (SmoothTransitions, {"walk_weight": 0.1, "prior": 3}),
    ],
)
def test_trials_share_their_counts_and_score_as_if_alone(cls, second, monkeypatch):
    train, users = training(random_log(9, 9, ITEMS)), np.arange(9)
    alone = fit(cls(**second), train).score_users(users)
    fit(cls(), train, search := Search({"neighbors": ITEMS}))
    monkeypatch.delattr(Transitions, "lists")
    np.testing.assert_array_equal(fit(cls(**second), train, search).score_users(users), alone)
    with pytest.raises(AttributeError):
        fit(cls(window=2), train, search)


def test_auto_keeps_all_counts_only_while_they_are_few(monkeypatch):
    train = training(random_log(200, 50, 100), items=100)
    assert PCTM().resolved(train)["neighbors"] == "all"
    monkeypatch.setattr(counting, "_MOST_ENTRIES", 7050)
    assert PCTM().resolved(train)["neighbors"] == 70
    assert fit(PCTM(), train).weights.nnz == 7000


@pytest.mark.parametrize("cls", [Markov, SequentialRules, PCTM, SmoothTransitions])
def test_one_long_history_takes_no_more_memory_than_is_declared(cls):
    log, users = random_log(1, 200_000, 200) + random_log(50, 5, 200), np.arange(51)
    train, model = training(log, items=200), cls()
    needs = model.needs(train, MemoryPlan(2**30))
    tracemalloc.start()
    try:
        fit(model, train).top_k(users, sparse.csr_array((51, 200)), 10, tie_keys(0, users))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert needs.building / 4 < peak < needs.building


@pytest.mark.parametrize("name", ["markov", "sequential-rules", "pctm", "smooth-transitions"])
def test_a_fitted_model_follows_the_order_of_a_history(name):
    """Users walk round a ring of items, and the items' one tag says nothing."""
    events = [(user, (user + step) % 20, step) for user in range(40) for step in range(6)]
    ratings = {"path": pd.DataFrame(events, columns=["user", "item", "time"]), "time": "time"}
    tags = pd.DataFrame({"item": range(20), "tag": "all"})
    model = recbench.fit(name, {"ratings": ratings, "item_tags": tags}, workers=1)
    for history, following in (([3, 12], 13), ([12, 3], 4)):
        assert int(model.recommend(history=history, k=1).items["item"][0]) == following


def test_the_shipped_study_is_sound_with_toys_and_gives_the_rival_as_many_trials(tmp_path):
    text = shipped_studies()["next-item"].read_text("utf-8")
    (tmp_path / "study.toml").write_text(re.sub(r'(?m)^# (?=\[|\S+ = |".*" = )', "", text), "utf-8")
    parts = open_study(tmp_path / "study.toml").parts
    assert list(parts) == ["Beauty", "Sports", "ML-1M", "Toys"]
    for name, part in parts.items():
        trials = {run.label: run.trials for run in plan_runs(part.spec, part.base)}
        assert name == "ML-1M" or trials["pctm + tags"] == trials["smooth-transitions"] > 1


@pytest.mark.slow
def test_the_published_scores_on_beauty(real_data):
    spec = open_study("next-item").parts["Beauty"].spec
    chosen = [run for run in spec.runs if run.name in ("sequential-rules", "pctm")]
    study = {
        "data": {"name": "amazon-beauty"},
        "evaluate": {"k": [10]},
        "runs": [{"model": run.model, "params": run.params} for run in chosen],
    }
    scores = recbench.run(study, data=real_data).set_index("model")
    for run in chosen:
        for metric, published in run.published.model_extra.items():
            assert scores[metric][run.model] == pytest.approx(published, abs=0.001)

"""How often the paired test calls two simulated models different.

`python -m benchmarks.calibration [trials]` prints what docs/guides/metrics.md sums up. Each design
is run with equally good models, and again with a true gain of four standard errors.
"""

import io
import sys
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from recbench.blocks.engine import Engine
from recbench.data.dataset import Rows, Side, Tags
from recbench.data.training import Training
from recbench.evaluation.breakdowns import Breakdowns
from recbench.evaluation.protocol import FULL_RANKING
from recbench.evaluation.scoring import score
from recbench.evaluation.significance import LEVEL, Difference, Totals, compare
from recbench.evaluation.spec import EvaluateSpec
from recbench.models.baselines.baseline import Baseline
from recbench.models.model import Context

Design = Callable[[np.random.Generator, float], Difference]


def ranking(
    rng: np.random.Generator,
    gain: float,
    users: int = 3000,
    seeds: tuple[int, int] = (0, 0),
    splits: int = 1,
    spread: float = 0.0,
    seed_noise: float = 0.02,
) -> Difference:
    """A score per user. `seeds` counts each model's fits on a split, and is 0 if it is unseeded.

    Each model suits some users better than others, and a user's score varies from split to split.
    A seed moves all of a fit's scores by `spread`, and each user's by `seed_noise`.
    """
    numbers, ones = np.arange(users), np.ones(users)
    suited = rng.normal([[0], [gain]], 0.07, (2, users))

    def fits(model: int) -> list[list[Totals]]:
        scores = [0.3 + rng.normal(suited[model], 0.07)]
        if count := seeds[model]:
            moves = rng.normal(0, spread, (count, 1)) + rng.normal(0, seed_noise, (count, users))
            scores = scores + moves
        return [[Totals(numbers, own, ones)] for own in scores]

    pairs = [(fits(0), fits(1)) for _ in range(splits)]
    return compare(pairs, "mean", (seeds[0] > 0, seeds[1] > 0))


def errors(rng: np.random.Generator, gain: float, users: int) -> Difference:
    """RMSE on five overlapping test sets. Users differ in their rows, whose errors go together."""
    user = np.repeat(np.arange(users), 3 + rng.geometric(1 / 20, users))
    shared = rng.normal(0, 1, len(user))
    losses = [
        (scale * (shared + rng.normal(0, 0.5, users)[user] + rng.normal(0, 0.3, len(user)))) ** 2
        for scale in (1, 1 + gain)
    ]
    tests = rng.random((5, len(user))) < 0.4
    pairs = [[[[_totals(user[test], loss[test])]] for loss in losses] for test in tests]
    return compare(pairs, "root-mean")


def cold_items(rng: np.random.Generator, gain: float, items: int, splits: int = 1) -> Difference:
    """RMSE of 300 users on a fifth of the items. Each model misses each item's mean by chance."""
    shares = rng.beta(1, 4, 5 * items)
    user, item = np.nonzero(rng.random((300, len(shares))) < shares)
    shared = rng.normal(0, 0.8, len(user)) + rng.normal(0, 0.5, len(shares))[item]
    losses = [
        (scale * (shared + rng.normal(0, 0.2, len(shares))[item])) ** 2 for scale in (1, 1 + gain)
    ]
    tests = [np.isin(item, rng.permutation(len(shares))[:items]) for _ in range(splits)]
    pairs = [
        [[[_totals(user[test], loss[test]), _totals(item[test], loss[test])]] for loss in losses]
        for test in tests
    ]
    return compare(pairs, "root-mean", test_to_train=0.25)


def random_tags(rng: np.random.Generator, items: int) -> dict[str, Difference]:
    """`baseline` with and without tags that mean nothing, fitted and scored on cold items."""
    user, item = np.nonzero(rng.random((300, 5 * items)) < rng.beta(1.5, 6, 5 * items))
    value = rng.normal(3, 0.6, 5 * items)[item] + rng.normal(0, 0.3, 300)[user]
    value += rng.normal(0, 0.5, len(value))
    rows = Rows(user.astype(np.int32), item.astype(np.int32), value, value)
    owner, tag = np.int32(np.nonzero(rng.random((5 * items, 12)) < 0.25))
    user_ids, item_ids, tag_ids = (
        np.arange(n).astype(str).astype(object) for n in (300, 5 * items, 12)
    )
    sides = Side(user_ids), Side(item_ids, tags=Tags(owner, tag, tag_ids, tag_ids))
    train, test = Training(rows.where(item >= items), *sides), rows.where(item < items)
    spec, tables = EvaluateSpec(k=[5], items="cold"), []
    for has_tags in (False, True):
        saved = Breakdowns(train, test, spec, FULL_RANKING, by_item=True)
        score(
            Baseline(baseline_tags=has_tags).fit(train, Context()), train, test, spec,
            engine=Engine(), seed=0, memory_bytes=2**26, rate=True, rank=True, each_band=saved.add,
        )  # fmt: skip
        tables.append([pd.read_parquet(io.BytesIO(saved.users.finish())), saved.items.frame()])

    def totals(table: pd.DataFrame, column: str) -> Totals:
        sums, counts = (table[f"{column}:{part}"].to_numpy() for part in ("sum", "count"))
        return Totals(np.arange(len(table)), sums, counts)

    def difference(column: str, pooling: str) -> Difference:
        plain, tagged = ([[totals(table, column) for table in own]] for own in tables)
        return compare([(plain, tagged)], pooling, test_to_train=len(test) / len(train.rows))

    return {"RMSE": difference("rmse", "root-mean"), "NDCG@5": difference("ndcg@5", "mean")}


def _totals(units: np.ndarray, losses: np.ndarray) -> Totals:
    counts = np.bincount(units)
    return Totals(np.arange(len(counts)), np.bincount(units, losses), counts)


DESIGNS: dict[str, Design] = {
    "no seeds": ranking,
    **{f"RMSE, 5 splits of {n:,} users": partial(errors, users=n) for n in (15, 100, 1000)},
    **{f"{n} seeds that do not matter": partial(ranking, seeds=(n, n)) for n in (2, 3, 5)},
    **{f"{n} seeds, spread 0.01": partial(ranking, seeds=(n, n), spread=0.01) for n in (2, 3, 5)},
    **{
        f"{n} seeds against an unseeded model": partial(ranking, seeds=(0, n), spread=0.01)
        for n in (2, 3, 5)
    },
    **{
        f"{n} splits, one fit on each, spread {spread:g}": partial(
            ranking, seeds=(1, 1), splits=n, spread=spread
        )
        for spread in (0.01, 0)
        for n in (3, 5, 10)
    },
    "2 splits, 3 seeds, spread 0.01": partial(ranking, seeds=(3, 3), splits=2, spread=0.01),
    **{f"{n} cold items": partial(cold_items, items=n) for n in (20, 100)},
    "5 splits of 20 cold items": partial(cold_items, items=20, splits=5),
}


def shares_called_different(design: Design, trials: int) -> tuple[float, float]:
    """With no true difference, and with one of four standard errors."""
    rng = np.random.default_rng(0)
    equal = [design(rng, 0.0) for _ in range(trials)]
    # What a gain adds to the difference, found by drawing the same data with and without it.
    slope = 100 * np.mean(
        [
            design(np.random.default_rng(n), 0.01).estimate
            - design(np.random.default_rng(n), 0.0).estimate
            for n in range(10)
        ]
    )
    gain = 4 * np.std([found.estimate for found in equal]) / slope
    unequal = [design(rng, gain) for _ in range(trials)]
    return tuple(float(np.mean([d.p < LEVEL for d in found])) for found in (equal, unequal))


if __name__ == "__main__":
    n_trials = int(sys.argv[1]) if sys.argv[1:] else 2000
    print("| design | equal models called different | gain found |\n|---|---:|---:|")
    for name, each in DESIGNS.items():
        false, found = shares_called_different(each, n_trials)
        print(f"| {name} | {false:.1%} | {found:.0%} |", flush=True)
    generator = np.random.default_rng(0)
    fitted = [random_tags(generator, items=30) for _ in range(n_trials // 2)]
    for metric in fitted[0]:
        false = np.mean([found[metric].p < LEVEL for found in fitted])
        print(f"| `baseline` with random tags, 30 cold items, {metric} | {false:.1%} | |")

"""Times in the file's own unit, finer than floats hold, or given by the order of the rows."""

import numpy as np
import pandas as pd
import pytest

from recbench.common.errors import InputError
from recbench.data.splits.kinds import Random
from recbench.data.splits.leave_out import LeaveOut
from recbench.data.splits.temporal import Temporal
from recbench.data.training import training_of

START = 1_650_000_000
ITEMS = [3, 0, 4, 1, 2]  # in order of time


def log(times):
    rows = [
        (user, item, time) for user in range(8) for item, time in zip(ITEMS, times, strict=True)
    ]
    return pd.DataFrame(rows, columns=["user", "item", "timestamp"])


def held_out(data, kind):
    return set(data.rows.item[kind.make(data)[0].test].tolist())


@pytest.mark.parametrize("unit", [1, 10**3, 10**6, 10**9])
def test_a_cut_is_read_in_the_files_unit_or_any_other(unit, load):
    data = load(log([(START + second) * unit for second in range(5)]))
    for cut in (START + 2) * unit, START + 2, (START + 2) * 1000, "2022-04-15T05:20:02":
        kind = Temporal.parse({"cut": cut}, "[split]")
        assert held_out(data, kind) == {1, 2}
        assert kind.describe().endswith("2022-04-15T05:20:02 UTC")


def test_a_cut_like_the_files_compact_dates(load):
    data = load(log(range(20220101, 20220106)))
    assert held_out(data, Temporal(cut=20220103)) == {1, 2}


@pytest.mark.parametrize("form", ["integers", "text", "timestamps", "iso"])
def test_times_a_nanosecond_apart_keep_their_order(form, write, load):
    table = log([START * 10**9 + nanosecond for nanosecond in range(5)])
    if form in ("timestamps", "iso"):
        table["timestamp"] = pd.to_datetime(table["timestamp"], unit="ns")
    data = load(write(table.to_csv(index=False)) if form in ("text", "iso") else table)
    assert held_out(data, LeaveOut(pick="latest")) == {2}
    assert held_out(data, Temporal(test=0.4)) == {1, 2}
    assert held_out(data, Temporal(cut=START * 10**9 + 1)) == {4, 1, 2}
    assert set(data.rows.time) == {START}
    train = training_of(data, Temporal().make(data)[0])
    (inner,) = Temporal().inner(train, folds=None, holdout=0.25, seed=0)
    assert set(train.rows.item[inner.test]) == {1}


def test_the_hash_follows_nanoseconds(load):
    times = [START * 10**9 + nanosecond for nanosecond in range(5)]
    assert load(log(times)).digest != load(log(times[::-1])).digest


def test_folds_may_differ_in_the_fineness_of_their_times(load):
    table = log([START * 10**9 + nanosecond for nanosecond in range(5)])
    early = table["item"] == 3
    data = load(folds=[{"train": table[early], "test": table[~early]}])
    assert np.array_equal(np.unique(data.rows.nanoseconds), np.unique(table["timestamp"]))


@pytest.mark.parametrize(
    ("text", "keys"),
    [("a 3\nb 1\na 0\nb 4\n", {}), ("a 3 0\nb 1 4\n", {"format": "lists"})],
)
def test_the_order_of_rows_stands_for_time_on_request(text, keys, write, load, triples):
    file, latest = {"path": write(text), "header": False, **keys}, LeaveOut(pick="latest")
    with pytest.raises(InputError, match="`row_order = true`"):
        latest.make(load(file))
    data = load(file | {"row_order": True})
    assert triples(data, latest.make(data)[0].test) == [("a", "0", 1), ("b", "4", 1)]
    assert Random().make(data)[0].digest == Random().make(load(file))[0].digest
    with pytest.raises(InputError, match="not both"):
        load(file | {"row_order": True, "time": 1})


def test_a_date_among_times_that_are_no_dates_is_refused_with_their_range(load):
    with pytest.raises(InputError, match="no test rows, as the ratings run from the time 45300 to"):
        Temporal(cut="2024-01-11").make(load(log(range(45300, 45305))))

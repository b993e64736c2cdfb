from collections import Counter, defaultdict
from statistics import fmean

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recbench.common.errors import InputError
from recbench.data.spec import DataSpec
from recbench.study.file.source import find_study

ROWS = st.lists(
    st.tuples(st.integers(0, 11), st.integers(0, 11), st.sampled_from([-2, 0, 1, 2, 5])),
    min_size=1,
    max_size=90,
)
REPEATS = "user,item,rating,time\n1,1,2,30\n2,1,9,5\n1,1,6,10\n"


def frame(rows):
    return pd.DataFrame(rows, columns=["user", "item", "value"])


@given(ROWS, st.sampled_from(["first", "last", "mean", "sum"]))
def test_duplicates_match_a_plain_reference(load, triples, rows, rule):
    merge = {"first": lambda v: v[0], "last": lambda v: v[-1], "mean": fmean, "sum": sum}[rule]
    values = defaultdict(list)
    for user, item, value in rows:
        values[user, item].append(value)
    expected = [(str(u), str(i), merge(values[u, i])) for u, i in sorted(values)]
    assert triples(load(frame(rows), duplicates=rule, zeros="value")) == expected


@given(ROWS, st.randoms())
def test_row_order_changes_nothing(load, rows, random):
    def digest(rows):
        table = frame(rows).assign(value=lambda table: table["value"] / 10)
        tags = table[["item", "user"]].set_axis(["item", "tag"], axis=1)
        size = {"users": 4, "items": 5}
        return load(table, duplicates="sum", zeros="value", item_tags=tags, subsample=size).digest

    assert digest(rows) == digest(random.sample(rows, len(rows)))


def test_the_hash_follows_the_transform_but_not_the_cpus_rounding_of_it(load, monkeypatch):
    table, log = frame([(1, 1, 2), (1, 2, 9170), (2, 1, 5)]), np.log
    here = {name: load(table, transform=name) for name in ("none", "log", "log1p")}
    assert len({data.digest for data in here.values()}) == 3
    monkeypatch.setattr(np, "log", lambda values, **kw: np.nextafter(log(values, **kw), np.inf))
    elsewhere = load(table, transform="log")
    assert (elsewhere.rows.value != here["log"].rows.value).all()
    assert elsewhere.digest == here["log"].digest


def test_a_pair_with_two_values_names_both_lines(write, load):
    message = "line 4: user '1' and item '1' have the value 6, but 2 in r.csv, line 2.*`duplicates`"
    with pytest.raises(InputError, match=message):
        load(write(REPEATS))


@pytest.mark.parametrize(("rule", "time"), [("first", 10), ("last", 30), ("sum", 30)])
def test_the_time_of_a_merged_pair(rule, time, write, load):
    assert load(write(REPEATS), duplicates=rule).rows.time.tolist() == [time, 5]


def test_repeats_of_one_value_are_one_rating(write, load):
    data = load(write(REPEATS.replace(",6,", ",2,")))
    assert (data.rows.value.tolist(), data.rows.time.tolist()) == ([2, 9], [10, 5])
    assert "1 rows merged" in data.notes[1]


def test_events_are_implicit_unless_summed(write, load):
    name = write("1,1\n1,1\n2,1\n")
    once, counted = load(name), load(name, duplicates="sum")
    assert (once.implicit, once.rows.value.tolist()) == (True, [1, 1])
    assert (counted.implicit, counted.rows.value.tolist()) == (False, [2, 1])
    with pytest.raises(InputError, match="no value column"):
        load(name, transform="log")


def test_transform_follows_merging_and_keeps_raw_values(write, load):
    rows = load(write(REPEATS), duplicates="sum", transform="log").rows
    assert rows.raw.tolist() == [8, 9]
    np.testing.assert_allclose(rows.value, np.log([8, 9]))


@pytest.mark.parametrize(("transform", "line"), [("log", 2), ("log1p", 3)])
def test_values_outside_a_transform(transform, line, write, load):
    with pytest.raises(InputError, match=f"line {line}: {transform} needs values above"):
        load(write("9,1,1\n8,1,0\n7,1,-1\n"), transform=transform)


def test_binarize(load, triples):
    table = frame([(1, 1, 5), (1, 2, 0), (2, 3, 4)])
    data = load(table, binarize=4)
    assert triples(data) == [("1", "1", 5), ("2", "3", 4)]
    assert (data.implicit, data.rows.value.tolist(), len(data.items)) == (True, [1, 1], 2)
    assert len(load(table, binarize=True).rows) == len(load(table, binarize=0).rows) == 3
    with pytest.raises(InputError, match="`binarize` leaves no ratings"):
        load(table, binarize=6)


@given(ROWS, st.integers(1, 3), st.integers(1, 3))
def test_k_core_matches_removing_one_pair_at_a_time(load, triples, rows, per_user, per_item):
    pairs = {(str(user), str(item)) for user, item, _ in rows}
    while True:
        users, items = Counter(u for u, _ in pairs), Counter(i for _, i in pairs)
        thin = [(u, i) for u, i in pairs if users[u] < per_user or items[i] < per_item]
        if not thin:
            break
        pairs.remove(thin[0])
    keys = {
        "duplicates": "last",
        "zeros": "value",
        "k_core": {"users": per_user, "items": per_item},
    }
    if pairs:
        assert {row[:2] for row in triples(load(frame(rows), **keys))} == pairs
    else:
        with pytest.raises(InputError, match="`k_core` leaves no ratings"):
            load(frame(rows), **keys)


@given(ROWS, st.integers(1, 8), st.integers(1, 8))
def test_subsample_is_bounded_and_blind_to_values(load, triples, rows, users, items):
    keys = {"duplicates": "last", "zeros": "value", "subsample": {"users": users, "items": items}}
    data = load(frame(rows), **keys)
    flipped = load(frame([(user, item, -value) for user, item, value in rows]), **keys)
    assert len(data.users) <= users
    assert len(data.items) <= items
    assert [row[:2] for row in triples(data)] == [row[:2] for row in triples(flipped)]


def test_folds_share_one_set_of_rows(write, load, triples):
    a, b, c = "1,1,5\n2,2,4\n", "1,2,3\nx,1,2\n", "2,1,1\n"
    folds = [
        {"train": write(a, "1/train.csv"), "test": write(b, "1/t"), "validation": write(c, "1/v")},
        {"train": write(b + c, "2/train.csv"), "test": write(a, "2/t")},
    ]
    data = load(folds=folds)
    first, second = data.folds
    assert (first.name, second.name, len(data.rows)) == ("train-1", "train-2", 5)
    assert (
        triples(data, first.train) == triples(data, second.test) == [("1", "1", 5), ("2", "2", 4)]
    )
    assert triples(data, first.test) == [("1", "2", 3), ("x", "1", 2)]
    assert (triples(data, first.validation), second.validation) == ([("2", "1", 1)], None)


def test_folds_follow_a_filter_that_reorders_ids(write, load, triples):
    fold = {"train": write("10,1,5\n9,1,4\nx,1,1\n", "u1.base"), "test": write("10,2,3\n9,2,2\n")}
    data = load(folds=[fold], k_core={"users": 2})
    assert data.folds[0].name == "u1"
    assert triples(data, data.folds[0].test) == [("9", "2", 2), ("10", "2", 3)]
    with pytest.raises(InputError, match="no test rows left"):
        load(folds=[fold], binarize=4)


@pytest.mark.parametrize(
    ("test", "message"),
    [
        ("2,1,3\n1,1,5\n", "b, line 2: user '1' and item '1' are also in a, line 1"),
        ("1,1,2\n", "are also in a, line 1"),
        ("u1,i2,3\n", "no user in b"),
        ("1,002,3\n", "no item in b"),
        ("1,2\n", "a has a value column and b has none"),
    ],
)
def test_bad_folds(test, message, write, load):
    with pytest.raises(InputError, match=message):
        load(folds=[{"train": write("1,1,5\n2,2,4\n", "a"), "test": write(test, "b")}])


def test_pairs_in_two_files_of_a_fold_can_be_dropped_and_counted(write, triples, tmp_path):
    texts = {
        "train": "1,1,5\n2,2,4\n",
        "validation": "1,1,5\n1,2,3\n",
        "test": "2,2,1\n1,2,3\n2,1,2\n",
    }
    split = {"folds": [{part: tmp_path / write(text, part) for part, text in texts.items()}]}
    with pytest.raises(InputError, match=r'`overlap = "drop"` under \[split\]'):
        find_study({"split": split}).load(None, 2**30, 1)
    data = find_study({"split": split | {"overlap": "drop"}}).load(None, 2**30, 1)
    (fold,) = data.folds
    assert triples(data, fold.train) == [("1", "1", 5), ("2", "2", 4)]
    assert triples(data, fold.validation) == [("1", "2", 3)]
    assert triples(data, fold.test) == [("2", "1", 2)]
    assert sum("1 test rows left out" in note for note in data.notes) == 2


def test_a_test_file_that_is_all_overlap_is_refused(write, load):
    name = write("1,1,5\n2,2,4\n")
    with pytest.raises(InputError, match="that is all of the test rows"):
        load(folds=[{"train": name, "test": name}], overlap="drop")


def test_folds_must_agree_on_values(write, load):
    train = write("1,1,5\n2,2,4\n", "a")
    folds = [{"train": train, "test": write(f"1,2,{n}\n", f"t{n}")} for n in (3, 4)]
    with pytest.raises(InputError, match=r"t4, line 1: .* value 4, but 3 in t3, line 1"):
        load(folds=folds)
    with pytest.raises(InputError, match="leave `ratings` out"):
        load(train, folds=folds)


def test_a_test_file_of_cold_items_is_noted(write, load):
    data = load(folds=[{"train": write("1,1,5\n", "a"), "test": write("1,2,4\n", "b")}])
    assert any(note.startswith("every item in b") for note in data.notes)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "needs `ratings"),
        ({"name": "lastfn"}, "did you mean 'lastfm'"),
        ({"rating": "r.csv"}, "did you mean 'ratings'"),
        ({"ratings": 7}, "give a file name"),
        ({"name": "toy", "options": {"a": 1}}, "takes no `options`"),
        ({"name": "toy", "binarize": True, "transform": "log"}, "leave `transform` out"),
        ({"name": "toy", "k_core": 0}, "k_core"),
        ({"name": "toy", "user_tags": {"path": "t", "by": 0}}, "`item_tags` only"),
    ],
)
def test_bad_keys(keys, message, load):
    with pytest.raises(InputError, match=message):
        load(**keys)


def test_a_dumped_table_means_the_same():
    spec = DataSpec.parse({"name": "lastfm", "user_links": False, "k_core": 5}, "[data]")
    dumped = spec.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    assert dumped == {"name": "lastfm", "user_links": False, "k_core": {"users": 5, "items": 5}}

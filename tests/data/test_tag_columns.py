"""The columns by which a tags file could give held-out pairs away."""

import pandas as pd
import pytest

from recbench.common.errors import InputError
from recbench.data.splits.kinds import Random
from recbench.data.splits.temporal import Temporal
from recbench.data.training import training_of

DAY = 86400
START = 1_577_836_800  # 2020-01-01
RATINGS = pd.DataFrame(
    [(1, 10, START), (2, 11, START + DAY), (1, 11, START + 2 * DAY), (2, 10, START + 3 * DAY)],
    columns=["user", "item", "timestamp"],
)
CUT = Temporal(test=0.25)  # holds out user 2 and item 10


def tags_in(train, side="items"):
    tags = getattr(train, side).tags
    return sorted(tags.names[tags.tag])


@pytest.fixture
def trained(write, load):
    def trained(text, kind=CUT, key="item_tags", **keys):
        data = load(RATINGS, **{key: {"path": write(text), "columns": [0, 1], **keys}})
        return training_of(data, kind.make(data)[0])

    return trained


@pytest.mark.parametrize("heading", ["tagger", "Tagged by", "userID"])
def test_a_clear_user_column_is_used(heading, trained):
    text = f"item,tag,{heading}\n10,safe,1\n10,leak,2\n"
    assert tags_in(trained(text)) == ["safe"]
    assert tags_in(trained(text, by=False)) == ["leak", "safe"]


@pytest.mark.parametrize("header", ["", "item,tag,author\n", "item,tag,id\n"])
def test_an_unclear_user_column_stops_the_run(header, trained):
    text = header + "10,safe,1\n10,leak,2\n11,safe,99\n"
    with pytest.raises(InputError, match=r"may hold the user.*`by = 2`.*`by = false`"):
        trained(text, Random())
    assert tags_in(trained(text, by=2)) == ["safe", "safe"]


def test_two_user_columns_stop_the_run(trained):
    with pytest.raises(InputError, match="`by = 2`"):
        trained("item,tag,user,tagger\n10,a,1,2\n")


def test_titles_and_counts_are_no_reason_to_ask(trained):
    titles = "".join(f"10::a::Film {n} (1999)\n" for n in range(20)) + "11::b::2\n"
    assert tags_in(trained(titles)) == ["a", "b"]
    assert tags_in(trained("item,tag,count\n10,a,2\n")) == ["a"]


def test_user_tags_on_held_out_items_are_dropped_too(trained):
    rows = "2,safe,11\n2,leak,10\n"
    assert tags_in(trained("user,tag,movie\n" + rows, key="user_tags"), "users") == ["safe"]
    with pytest.raises(InputError, match=r"may hold the item.*`on = 2`"):
        trained(rows, key="user_tags")
    assert tags_in(trained(rows, key="user_tags", on=2), "users") == ["safe"]


@pytest.mark.parametrize(
    "times",
    [
        ["2020-01-01", "2020-01-03", "2020-01-03T00:00:01"],
        [START * 1000, (START + 2 * DAY) * 1000, (START + 2 * DAY) * 1000 + 1],
        [START * 10**9, (START + 2 * DAY) * 10**9, (START + 2 * DAY) * 10**9 + 1],
    ],
)
def test_a_clear_time_column_is_used_in_outer_and_inner_splits(times, trained):
    text = "item,tag,timestamp\n11,first,{}\n11,second,{}\n11,late,{}\n".format(*times)
    train = trained(text)
    assert tags_in(train) == ["first", "second"]
    (inner,) = CUT.inner(train, folds=None, holdout=0.3, seed=0)
    assert tags_in(training_of(train, inner)) == ["first"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "doubt"),
    [
        ("10,a,1577836800\n", "column 2 may hold the time"),
        ("item,tag,added\n10,a,Fri Jan 03 10:00:00 +0000 2020\n", "'added' may hold the time"),
        ("item,tag,day,month,year\n10,a,3,1,2020\n", "'day' may hold the time"),
        ("item,tag,date,timestamp\n10,a,2020-01-01,5\n", "'date' may hold the time"),
        ("item,tag,date\n10,a,01/02/2020\n", "can be read as two dates"),
        ("item,tag,time\n10,a,2009\n", "count time differently"),
    ],
)
def test_unclear_times_stop_a_temporal_split_alone(text, doubt, trained):
    with pytest.raises(InputError, match=f"{doubt}.*`time = false`"):
        trained(text)
    assert tags_in(trained(text, Random())) == tags_in(trained(text, time=False)) == ["a"]


def test_dated_tags_cannot_be_cut_by_the_order_of_rows(write, load):
    data = load({"path": RATINGS, "row_order": True}, item_tags=write_dated(write))
    with pytest.raises(InputError, match="count time differently"):
        CUT.make(data)


def write_dated(write):
    text = "item,tag,user,date\n10,7,1,2020-01-01\n10,leak,2,2020-01-01\n11,late,1,2021-01-01\n"
    return {"path": write(text, "dated.csv"), "columns": [0, 1]}


def test_several_sources_stay_apart_and_each_loses_its_own_leaks(write, load):
    data = load(RATINGS, item_tags=[write("10,7\n11,7\n", "genres.csv"), write_dated(write)])
    assert data.items.tags.ids.tolist() == ["1:7", "2:7", "2:late", "2:leak"]
    train = training_of(data, CUT.make(data)[0])
    assert train.items.tag_matrix.toarray().tolist() == [[1, 1, 0, 0], [1, 0, 0, 0]]
    with pytest.raises(InputError, match=r"item_tags #2: unknown key 'bye'"):
        load(RATINGS, item_tags=["genres.csv", {"path": "dated.csv", "bye": 2}])

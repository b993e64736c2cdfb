"""Files that could be read in two ways stop with the key that settles it."""

import json
import uuid

import pandas as pd
import pyarrow as pa
import pytest

from recbench.common.errors import InputError
from recbench.data.splits.kinds import NoSplit
from recbench.data.training import training_of

RATINGS = "user,item,rating\n1,10,5\n1,11,3\n2,10,4\n3,12,1\n"
CODED = "user,item,rating\n" + "".join(f"1,{n},{v}\n" for n, v in enumerate([-1, 0, 2, 3, 4, 5]))


def tag_rows(data):
    tags = data.items.tags
    return list(zip(data.items.ids[tags.owner], tags.ids[tags.tag], strict=True))


def test_one_negative_value_below_a_scale_must_be_explained(write, load):
    with pytest.raises(InputError, match=r"`unrated = -1` under \[data\].*`unrated = false`"):
        load(write(CODED))
    assert load(write(CODED), unrated=False).unrated_code is None
    assert load(write(CODED.replace(",0\n", ",-2\n"))).unrated_code is None


@pytest.mark.parametrize("code", [-1, 99])
def test_an_unrated_code_is_a_positive_with_no_rating(code, write, load):
    data = load(write(CODED.replace("-1", str(code))), unrated=code, transform="log1p")
    train = training_of(data, NoSplit().make(data)[0])
    assert train.for_model(rates=True).rows.raw.tolist() == [0, 2, 3, 4, 5]
    assert train.for_model(rates=False).rows.raw.tolist() == [code, 2, 3, 4, 5]
    assert train.is_positive(train.rows, 4).tolist() == [False] * 4 + [True] * 2


def test_two_codes_may_both_be_unrated(write, load):
    data = load(write(CODED + "1,2,-1\n"), unrated=-1, zeros="unrated")
    assert data.rows.raw[data.is_rated(data.rows)].tolist() == [2, 3, 4, 5]


@pytest.mark.parametrize("users", ["1 2 3 NULL", "a b NA NA NA NA NA"])
def test_an_id_that_stands_for_none(users, write, load):
    users = users.split()
    name = write("user,item\n" + "".join(f"{user},{n}\n" for n, user in enumerate(users)))
    with pytest.raises(InputError, match=f"line {users.index(users[-1]) + 2}: .*missing_ids"):
        load(name)
    assert users[-1] in load(name, missing_ids="keep").users.ids
    dropped = load(name, missing_ids="drop")
    assert dropped.users.ids.tolist() == [user for user in users if user != users[-1]]
    assert len(dropped.items) == len(dropped.rows) == len(dropped.users)


def test_empty_ids_can_be_dropped_too(load, triples):
    table = pd.DataFrame({"user": [1, None, 2], "item": ["a", "b", None], "rating": [5, 4, 3]})
    with pytest.raises(InputError, match=r"position 1: the user is missing.*missing_ids"):
        load(table, missing_ids="keep")
    assert triples(load(table, missing_ids="drop")) == [("1", "a", 5)]


@pytest.mark.parametrize("mark", [",", ";", "|"])
def test_cells_that_may_list_several_tags(mark, write, load):
    tags = write(f'item,genre\n10,"x{mark} y"\n11,\n12,y\n', "t.csv")
    with pytest.raises(InputError, match=f'line 2: .*`tag_separator = "[{mark}]"`'):
        load(write(RATINGS), item_tags=tags)
    data = load(write(RATINGS), item_tags={"path": tags, "tag_separator": mark})
    assert tag_rows(data) == [("10", "x"), ("10", "y"), ("12", "y")]


def test_an_empty_cell_is_no_tag(write, load):
    tags = pd.DataFrame({"item": [10, 11, 12], "tag": [7, None, 8]})
    assert tag_rows(load(write(RATINGS), item_tags=tags)) == [("10", "7"), ("12", "8")]


@pytest.mark.parametrize(
    "tags", ["item,tag,listeners\n10,a,2\n10,b,2\n11,a,900\n", "10,7,1\n10,8,1\n11,7,1\n"]
)
def test_counts_and_weights_of_one_are_no_taggers(tags, write, load):
    data = load(write(RATINGS), item_tags={"path": write(tags, "t.csv"), "columns": [0, 1]})
    assert (len(tag_rows(data)), data.items.tags.by, data.tag_time_doubt) == (3, None, "")


def test_a_plural_heading_may_still_hold_taggers(write, load):
    def tags(text):
        file = {"path": write(f"item,tag,users\n{text}", "t.csv"), "columns": [0, 1]}
        return load(write(RATINGS), item_tags=file).items.tags

    assert tags("10,a,1\n10,b,2\n").by.tolist() == [0, 1]
    with pytest.raises(InputError, match="`by = 2`"):
        tags("10,a,1\n11,b,2\n")


def test_a_log_of_events_is_told_the_form_with_no_value(write, load):
    name = write("visitor,date,product,page\n1,2024-01-02,7,home\n1,2024-01-03,8,cart\n")
    with pytest.raises(InputError, match=r'`columns = \["visitor", "product"\], time = "date"`'):
        load(name)


def test_uuids_are_read_as_their_text(load, tmp_path):
    users = [uuid.UUID(int=n) for n in (2, 1)]
    table = pd.DataFrame({"user": users, "item": [1, 2]})
    table.to_parquet(tmp_path / "r.parquet")
    for source in (table, "r.parquet"):
        assert load(source).users.ids.tolist() == sorted(map(str, users))


def test_any_table_with_the_arrow_interface(load, triples):
    users = pa.array(["b", "a"], pa.string_view())
    table = pa.table({"user": users, "item": pa.array([1, 2]).dictionary_encode(), "r": [4, 5]})
    for source in (table, table.to_reader()):
        assert triples(load(source)) == [("a", "2", 5), ("b", "1", 4)]


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_map_of_lists(indent, write, load):
    tags = write(json.dumps({"10": [3, "x"], "11": [], "12": [3]}, indent=indent), "t.json")
    assert tag_rows(load(write(RATINGS), item_tags=tags)) == [("10", "3"), ("10", "x"), ("12", "3")]
    with pytest.raises(InputError):
        load(write(json.dumps({"user": [1, 2], "item": [3, 4]}, indent=indent), "r.json"))


@pytest.mark.parametrize(
    "text", ["0 5 0 0 0\n0  0 0 0 0\n2.5 0 0 0 1\n", "0;5;;;\n;;;;\n2,5;0,0;NA;;1\n"]
)
def test_a_matrix_as_text(text, write, load, triples):
    data = load({"path": write(text), "format": "matrix"})
    assert triples(data) == [("0", "1", 5), ("2", "0", 2.5), ("2", "4", 1)]


@pytest.mark.parametrize("keys", [{}, {"format": "lists"}])
def test_a_matrix_is_told_its_format(keys, write, load):
    with pytest.raises(InputError, match='`format = "matrix"`'):
        load({"path": write("0 5 0 0 0\n0 0 3 0 0\n2 0 0 0 1\n"), **keys})


def test_a_matrix_with_ids_in_its_margins(write, load, triples):
    file = {"path": write(",7,9\n3,,4\n5,2,\n"), "format": "matrix"}
    with pytest.raises(InputError, match=r"line 1: .*`header = true`"):
        load(file)
    assert triples(load(file | {"header": True})) == [("3", "9", 4), ("5", "7", 2)]
    with pytest.raises(InputError, match="line 2: 1 cells for 2 items"):
        load(file | {"path": write(",7,9\n3,4\n"), "header": True})


def test_names_leave_the_hash_as_it_is_without_them(write, load):
    tags = write("item,tag\n10,1:a\n11,b\n", "t.csv")
    names = {
        "item_names": write("item,name\n10,Ten\n", "n.csv"),
        "tag_names": write("tag,name\nb,Bee\n", "b.csv"),
    }
    for sources, released in (
        (tags, "8d62fafd7b08f2b30a477222ec862e6f"),
        ([tags, tags], "c17b84960883396bd21ba895ed1bb56e"),
    ):
        bare, named = (load(write(RATINGS), item_tags=sources, **keys) for keys in ({}, names))
        assert bare.digest == named.digest == released
        assert bare.names_digest != named.names_digest


def test_the_bytes_of_long_ids_are_counted(load):
    table = pd.DataFrame({"user": [letter * 500 for letter in "abcd"], "item": [1, 2, 1, 2]})
    assert 4 * 500 < load(table).users.text_bytes < 4 * 600

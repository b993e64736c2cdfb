import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from recbench.common.errors import InputError

RATINGS = pd.DataFrame({"user": [1, 2, 3, 3], "item": [10, 11, 10, 12], "value": [1, 2, 3, 4]})
TAGGED = """user,item,tag,date
2,11,b,2020-01-02
1,10,a,2020-01-01
9,10,b,2020-01-01
1,99,c,2020-01-01
"""


@pytest.mark.parametrize(
    ("directed", "matrix"),
    [(True, [[0, 1, 0], [0, 0, 0], [0, 0, 0]]), (False, [[0, 1, 0], [1, 0, 0], [0, 0, 0]])],
)
@pytest.mark.parametrize("text", ["1,2\n1,2\n3,3\n1,9\n", "friend;user\n2;1\n2;1\n3;3\n9;1\n"])
def test_links(text, directed, matrix, write, load):
    data = load(RATINGS, user_links={"path": write(text), "directed": directed})
    assert data.users.links.toarray().tolist() == matrix
    assert "1 self-links left out; 1 rows left out" in data.notes[-1]


def test_links_from_a_matrix_skip_stored_zeros(load):
    matrix = sparse.coo_array(([1, 1, 0], ([10, 12, 10], [12, 10, 11])))
    links = load(RATINGS, item_links=matrix).items.links
    assert links.toarray().tolist() == [[0, 0, 1], [0, 0, 0], [1, 0, 0]]


def test_tags_with_taggers_times_and_names(write, load):
    file = {"path": write(TAGGED), "columns": ["item", "tag"], "by": "user", "time": "date"}
    data = load(RATINGS, item_tags=file, tag_names=write("name,id\nJazz,b\n", "n.csv"))
    tags = data.items.tags
    assert (tags.ids.tolist(), tags.names.tolist()) == (["a", "b"], ["a", "Jazz"])
    assert np.c_[tags.owner, tags.tag, tags.by].tolist() == [[0, 0, 0], [0, 1, -1], [1, 1, 1]]
    assert tags.time.tolist() == [1577836800, 1577836800, 1577923200]
    assert not data.keep_all_tags
    assert load(RATINGS, item_tags=file, tag_rows="all").keep_all_tags


def test_a_user_column_says_who_tagged(write, load):
    data = load(RATINGS, item_tags={"path": write(TAGGED), "columns": [1, 2]})
    assert data.items.tags.by.tolist() == [0, -1, 1]


def test_several_tags_in_a_cell(write, load):
    data = load(RATINGS, user_tags={"path": write("1,a|b\n3,b| \n2,b\n"), "tag_separator": "|"})
    assert data.users.tag_matrix.toarray().tolist() == [[1, 1], [0, 1], [0, 1]]


@pytest.mark.parametrize(
    "text",
    [
        "3,30,1.5\n1,20,0\n2,,\n",
        "age;height;user_id\n30;1,5;3\n20;0;1\n",
        ",user,0,1\n0,3,30,1.5\n1,1,20,0\n",
    ],
)
def test_features(text, write, load):
    features = load(RATINGS, user_features=write(text)).users.features
    np.testing.assert_array_equal(features, [[20, 0], [np.nan, np.nan], [30, 1.5]])


@pytest.mark.parametrize(
    "text",
    [
        '10,"A, b"\n11,\n99,C\n',
        'movieId,title,genres\n10,"A, b",x|y\n',
        ',id,name\n0,10,"A, b"\n',
        "artist\tartistID\nA, b\t10\n",
    ],
)
def test_names_fall_back_to_ids(text, write, load):
    assert load(RATINGS, item_names=write(text)).items.names.tolist() == ["A, b", "11", "12"]


def test_include_unrated_adds_side_ids_but_not_filtered_ones(write, load, triples):
    keys = {"item_tags": write("9,a\n10,a\n11,b\n"), "user_links": write("3,x\nx,3\n", "l.csv")}
    data = load(RATINGS, include_unrated=True, binarize=3, **keys)
    assert (data.users.ids.tolist(), data.items.ids.tolist()) == (["3", "x"], ["9", "10", "12"])
    assert triples(data) == [("3", "10", 3), ("3", "12", 4)]
    assert data.users.links.nnz == 2


@pytest.mark.parametrize(
    ("key", "text", "extra", "message"),
    [
        ("user_links", "1,2\n2,1\n1,3\n", {}, "line 3: '1' links to '3'.*`directed = true`"),
        ("user_links", "1,2,-1\n2,1,1\n", {}, "it has 3 columns.*`columns"),
        ("user_links", "user,item\n1,2\n2,1\n", {}, "joins two users"),
        ("user_links", "1,10\n", {"directed": True}, r"no user in r.csv \('10'\)"),
        ("item_tags", TAGGED, {}, "it has 4 columns.*`by`"),
        ("item_tags", "010,a\n", {}, r"no item in r.csv \('010'\) is in the ratings \('10'"),
        ("item_tags", "user,tag\n10,a\n", {}, "which column is the item"),
        ("item_tags", "10,a,u1\n", {"columns": [0, 1], "by": 2}, "no `by` user"),
        ("item_tags", "10,a|b\n11,b\n", {}, "line 1: .*`tag_separator"),
        ("user_features", "user,age,job\n1,20,cook\n", {}, "line 2: .*belong in user_tags"),
        ("user_features", "1,20,1\n2,,1\n", {}, "line 2: .*column 1 is missing"),
        ("user_features", "1,20\n1,21\n", {}, "line 2: user '1' is also in r.csv, line 1"),
        ("item_features", "1,20\n", {}, "no item in"),
        ("item_names", "10,A\n10,B\n", {}, "line 2: .*another name"),
        ("item_names", "id,name\n10,Good, Bad\n11,B\n", {}, "line 2: 3 columns"),
        ("tag_names", "1,A\n", {}, "needs item_tags or user_tags"),
    ],
)
def test_bad_side_data(key, text, extra, message, write, load):
    with pytest.raises(InputError, match=message):
        load(RATINGS, **{key: {"path": write(text), **extra}})


def test_notes_hold_no_folder(write, load, tmp_path):
    ratings = tmp_path / write("user,item,rating,date\n1,10,4,soon\n")
    data = load(ratings, item_names=tmp_path / write("10,A\n", "n.csv"))
    assert len(data.notes) == 4
    assert tmp_path.name not in " ".join([data.name, *data.notes])

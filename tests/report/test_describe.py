import io
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console
from scipy import sparse

from recbench.common.errors import InputError
from recbench.data.dataset import Dataset, Rows, Side, Tags
from recbench.data.load import load_dataset
from recbench.data.spec import DataSpec
from recbench.report.describe import describe
from recbench.report.figures import data


def texts(values):
    return np.array([str(value) for value in values], object)


def dataset_of(matrix):
    matrix = np.array(matrix, float)
    user, item = (index.astype(np.int32) for index in matrix.nonzero())
    rows = Rows(user, item, matrix[user, item], matrix[user, item])
    return Dataset("d", rows, *(Side(texts(range(1, size + 1))) for size in matrix.shape))


@pytest.fixture
def plays():
    """User 1 borrows from 2 and 3. Item 1 was tagged twice with one tag, and item 4 not at all."""
    bare = dataset_of([[1, 1, 1, 0], [90, 0, 0, 2], [0, 5, 3, 0], [0, 0, 0, 7]])
    links = sparse.csr_array(([1.0, 1.0, 1.0], ([0, 0, 3], [1, 2, 0])), shape=(4, 4))
    names = texts(["=$x$ [bold]", "日本語", "unused"])
    tags = Tags(np.array([0, 0, 0, 1, 2]), np.array([0, 0, 1, 1, 1]), texts("abc"), names)
    return replace(
        bare,
        rows=replace(bare.rows, value=np.log(bare.rows.raw)),
        transform="log",
        users=replace(bare.users, links=links),
        items=replace(bare.items, tags=tags),
    )


def printed(description):
    console = Console(file=io.StringIO(), width=80)
    description.print(console)
    return console.file.getvalue()


def outputs(description):
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        return printed(description), dict(description.files())


def test_shares_of_a_users_tags_worked_by_hand(plays):
    text, files = outputs(describe(plays, "1"))
    table = pd.read_csv(io.BytesIO(files["describe/user-tags.csv"]))
    assert table["tag"].tolist() == ["日本語", "'=$x$ [bold]"]
    assert table["own"].tolist() == pytest.approx([1, 1 / 3])
    assert table["friends"].tolist() == [3 / 4, 1 / 4]
    assert table["friends_by_value"].tolist() == [0.98, 0.9]
    assert table["everyone"].tolist() == [6 / 8, 2 / 8]
    for part in ("=$x$ [bold]", "3 ratings and 2 friends", "50.0%", "Value after log"):
        assert part in text
    assert {f"describe/{name}.pdf" for name in ("values", "density", "user-tags")} <= set(files)


def test_missing_links_or_tags_are_explained(plays):
    def text(dataset, user):
        return " ".join(printed(describe(dataset, user)).split())

    assert "0 friends" in text(plays, "2")
    assert describe(plays, "2").tags[0].friends is None
    assert "none of their items is tagged" in describe(plays, "4").notes[-1]
    assert "no item tags" in describe(replace(plays, items=Side(plays.items.ids)), "1").notes[-1]
    assert "no user links" in text(replace(plays, users=Side(plays.users.ids)), "1")


def test_negative_values_give_no_weighted_share(plays):
    raw = plays.rows.raw - 4
    tag = describe(replace(plays, rows=replace(plays.rows, raw=raw)), "1").tags[0]
    assert (tag.friends, tag.friends_by_value) == (3 / 4, None)


def test_an_unknown_user_is_refused(plays):
    with pytest.raises(InputError, match=r"no user has the id '01'.*such as '1'"):
        describe(plays, "01")


def test_one_rating_is_enough():
    _, files = outputs(describe(dataset_of([[1]])))
    assert pd.read_csv(io.BytesIO(files["describe/histograms.csv"]))["ratings"].tolist() == [1]


def test_ratings_on_a_short_scale_get_a_bin_each():
    counts, edges = data.histogram(np.array([1, 1, 2.5, 3]))
    assert counts.tolist() == [2, 0, 0, 1, 1]
    assert edges[0] == 0.75


@given(st.lists(st.floats(-1e30, 1e30), min_size=1, max_size=20))
def test_a_histogram_counts_every_value(values):
    assert data.histogram(np.array(values))[0].sum() == len(values)


@pytest.mark.parametrize("values", [[0.3, 0.1 + 0.2], [1e17, 1e17 + 16], [0, 5e-324]])
def test_values_that_differ_by_rounding_share_a_bin(values):
    assert data.histogram(np.array(values))[0].tolist() == [2]


@given(st.integers(1, 12), st.integers(1, 12), st.integers(0, 99))
def test_density_bins_equal_means_of_the_dense_matrix(monkeypatch, users, items, seed):
    monkeypatch.setattr(data, "_MOST_CELLS", 5)
    monkeypatch.setattr(data, "_CHUNK", 7)
    rated = np.random.default_rng(seed).random((users, items)) < 0.5
    row, column = (np.arange(size) * min(size, 5) // size for size in rated.shape)
    means = [[rated[row == r][:, column == c].mean() for c in set(column)] for r in set(row)]
    np.testing.assert_allclose(data.density_grid(dataset_of(rated)), means)


@pytest.mark.slow
def test_lastfm_user_2_against_the_raw_files(real_data):
    folder = real_data / "hetrec2011-lastfm-2k"
    plays, friends, tagged = (
        pd.read_csv(folder / f"user_{name}.dat", sep="\t")
        for name in ("artists", "friends", "taggedartists")
    )
    pairs = plays.merge(tagged[["artistID", "tagID"]].drop_duplicates())
    top = pairs[pairs["userID"] == 2].groupby("tagID").size().nlargest(6)
    circle = friends.loc[friends["userID"] == 2, "friendID"]
    heard = pairs[pairs["userID"].isin(circle)].groupby("tagID")["weight"].sum()
    total = plays.loc[plays["userID"].isin(circle), "weight"].sum()

    dataset = load_dataset(DataSpec(name="lastfm"), base=folder, data_dir=real_data)
    tags = describe(dataset, "2").tags
    assert [tag.items for tag in tags] == top.tolist()
    assert [tag.friends_by_value for tag in tags] == pytest.approx(list(heard[top.index] / total))

import csv
import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from recbench.common.text import csv_bytes, undefuse
from recbench.data.dataset import Side, Split, Tags
from recbench.data.splits.export import split_files
from recbench.data.splits.kinds import NoSplit, Random

IDS = ["7", "007", "NA", "-5", "a,b", 'say "hi"', "東京", "1e3", "=1+1", "'=1+1", "@me", "-x"]


def records(content):
    return list(csv.reader(io.StringIO(content.decode(), newline="")))


def test_ids_and_values_come_back_exactly(draw_dataset):
    dataset = replace(draw_dataset(), users=Side(np.array(IDS, object)))
    splits = Random(seeds=[0, 1]).make(dataset)
    files = dict(split_files(dataset, splits))
    for split in splits:
        for side in "train", "test":
            rows = dataset.rows.take(getattr(split, side))
            ids = dataset.users.ids[rows.user], dataset.items.ids[rows.item]
            expected = list(zip(*ids, rows.value, rows.time, strict=True))
            twin = pd.read_parquet(io.BytesIO(files[f"{split.name}/{side}.parquet"]))
            assert list(twin.itertuples(index=False, name=None)) == expected
            header, *body = records(files[f"{split.name}/{side}.csv"])
            assert header == list(twin) == ["user", "item", "value", "time"]
            assert [(undefuse(u), i, float(v), float(t)) for u, i, v, t in body] == expected


def test_only_formulas_are_changed_in_csv_and_as_in_every_other_output(draw_dataset):
    dataset = replace(draw_dataset(), users=Side(np.array(IDS, object)))
    content = dict(split_files(dataset, NoSplit().make(dataset)))["all/users.csv"]
    assert [row[0] for row in records(content)[1:]] == IDS[:8] + [f"'{id}" for id in IDS[8:]]
    assert content == csv_bytes(pd.DataFrame({"user": IDS}))


@pytest.mark.parametrize(("keep_all", "tags_left"), [(False, 1), (True, 3)])
def test_side_data_is_the_splits_own(draw_dataset, keep_all, tags_left):
    dataset = draw_dataset(2, 2, density=1, distinct_times=0)
    ids = np.array(["jazz", "pop"], object)
    tags = Tags(np.array([0, 1, 1]), np.array([0, 0, 1]), ids, ids, by=np.array([0, 0, 1]))
    links, features = sparse.csr_array([[0, 1], [0, 0]]), np.array([[np.nan], [0.1]])
    dataset = replace(
        dataset,
        users=replace(dataset.users, links=links, features=features),
        items=replace(dataset.items, tags=tags),
        keep_all_tags=keep_all,
    )
    split = Split("fold1", train=np.array([0, 2]), test=np.array([1]), validation=np.array([3]))
    files = dict(split_files(dataset, [split]))
    tag_rows = [["1", "jazz"], ["2", "jazz"], ["2", "pop"]]
    assert records(files["fold1/item_tags.csv"]) == [["item", "tag"], *tag_rows[:tags_left]]
    assert records(files["fold1/user_links.csv"]) == [["user", "linked"], ["1", "2"]]
    assert records(files["fold1/user_features.csv"]) == [["user", "feature1"], ["2", "0.1"]]
    assert records(files["fold1/validation.csv"])[1] == ["2", "2", str(dataset.rows.value[3])]

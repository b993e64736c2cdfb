"""The field's formats, each with an invented file."""

import gzip
import io
import json
import zipfile
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook
from scipy import sparse

from recbench.common.errors import InputError
from recbench.study.file.source import find_study

ROWS = [("1", "10", 4.5), ("1", "11", 3.0), ("2", "10", 0.0), ("3", "12", 2.0)]
FRAME = pd.DataFrame({"user": [1, 1, 2, 3], "item": [10, 11, 10, 12], "rating": [4.5, 3, 0, 2]})
BANNER = "%%MatrixMarket matrix coordinate real general\n"
MARKET = BANNER + "% by hand\n9 20 4\n1 10 4.5\n1 11 3\n2 10 0\n3 12 2\n"
NETFLIX = "10:\n1,4.5,2005-01-02\n2,0,2005-01-03\n11:\n1,3,2005-01-04\n13:\n12:\n3,2,2005-01-05\n"


def saved(save):
    buffer = io.BytesIO()
    save(buffer)
    return buffer.getvalue()


def workbook(**sheets):
    book = Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return saved(book.save)


def zipped(name, content):
    def save(buffer):
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr(name, content)

    return saved(save)


MATRIX = sparse.coo_array((FRAME["rating"], (FRAME["user"], FRAME["item"]))).tocsr()
FILES = {
    "r.mtx": MARKET.encode(),
    "r.MM": ("\ufeff" + MARKET.rstrip().replace("\n", "\r\n")).encode(),
    "r.json": FRAME.iloc[:, ::-1].to_json(orient="records", lines=True).encode(),
    "r.xlsx": workbook(a=[["My ratings"], [], list(FRAME), *FRAME.to_numpy().tolist()]),
    "r.npz": saved(lambda file: sparse.save_npz(file, MATRIX)),
    "r.parquet": FRAME.to_parquet(),
}


@pytest.mark.parametrize("name", FILES)
def test_formats_go_by_their_extension_compressed_or_not(name, write, load, triples):
    content = FILES[name]
    assert triples(load(write(content, name))) == ROWS
    assert triples(load(write(gzip.compress(content), f"{name}.gz"))) == ROWS
    assert triples(load(write(zipped(name, content), "download.zip"))) == ROWS


@pytest.mark.parametrize("name", FILES)
def test_a_file_cut_short_is_refused(name, write, load):
    with pytest.raises(InputError, match=name):
        load(write(FILES[name][:-12], name))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("r.txt", MARKET, r"Matrix Market banner; end its name with \.mtx"),
        ("r.mtx", MARKET.replace("4.5", "4,5"), "line 4: '1 10 4,5' is not an entry"),
        ("r.mtx", MARKET.replace("real", "integer"), "line 4: .* of integer values"),
        ("r.mtx", MARKET.replace("9 20", "2 20"), "not valid Matrix Market"),
        ("r.mtx", MARKET.replace("coordinate", "array"), "line 1: a sparse Matrix Market"),
        ("r.txt", FILES["r.json"], r"holds JSON; .*\.jsonl"),
        ("r.json", FRAME.to_json(orient="records"), "line 1: .* not one whole JSON object"),
        ("r.json", FILES["r.json"] * 60 + b"\n{'a': 1}\n", "line 242: .* not one whole JSON"),
        ("r.json", FILES["r.json"] + b'\n{"user": 1, "item": 2}', "line 6: the value is missing"),
        ("r.json", '{"user": 1, "item": [2, 3]}', "'item' holds lists"),
        ("r.npz", saved(lambda file: np.savez(file, x=[1])), "no whole sparse matrix"),
        ("r.csv", FILES["r.xlsx"], "is a zip archive"),
        ("r.csv", gzip.compress(b"1,2,3\n", mtime=0), r"end its name with \.gz"),
        ("r.txt", NETFLIX, 'say `format = "netflix"`'),
        ("r.txt", "0 5 6 7\n1 5\n2 \n3 8 9\n", 'say `format = "lists"`'),
        ("r.txt", "0 5\n1 5\n2 6 7 8\n3 8\n", 'line 3: .*say `format = "lists"`'),
        ("r.txt", "0,5,6,7\n1,5,,\n2,6,,\n", 'line 1: .*say `format = "lists"`'),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_or_misnamed_files_get_their_true_cause(name, content, message, write, load):
    with pytest.raises(InputError, match=message):
        load(write(content, name))


def test_a_symmetric_pattern_matrix_gives_links(write, load):
    name = write("%%MatrixMarket matrix coordinate pattern symmetric\n3 3 1\n3 1\n", "l.mtx")
    links = load(FRAME, user_links=name).users.links
    assert links.toarray().tolist() == [[0, 0, 1], [0, 0, 0], [1, 0, 0]]


def test_json_keeps_ids_exact_whatever_the_other_keys_hold(write, load, triples):
    rows = [
        {"overall": 5, "asin": "007", "reviewerID": 2**62 + 1, "style": {"a": 1}},
        {"reviewerID": "2020-01-01", "asin": 7, "overall": "2.5", "style": "plain"},
    ]
    data = load(write("\n".join(map(json.dumps, rows)), "r.jsonl"))
    assert triples(data) == [("2020-01-01", "7", 2.5), (str(2**62 + 1), "007", 5)]


def test_a_workbook_of_several_sheets_needs_one_named(write, load, triples):
    rows = [["user", "item", "rating", "date"], ["007", 1, 1.125, datetime(2024, 1, 31)]]
    rows.append(["a,b", 1, "2,5", datetime(2024, 2, 1)])
    name = write(workbook(notes=[["Read me"]], data=rows), "r.xlsx")
    with pytest.raises(InputError, match=r"several sheets \('notes', 'data'\).*`sheet`"):
        load(name)
    with pytest.raises(InputError, match="did you mean 'data'"):
        load({"path": name, "sheet": "date"})
    data = load({"path": name, "sheet": "data", "decimal": ","})
    assert triples(data) == [("007", "1", 1.125), ("a,b", "1", 2.5)]
    assert data.rows.time[0] == 1706659200


def test_a_folder_of_parquet_parts_is_read_in_order(write, load, triples, tmp_path):
    for number, part in zip((2, 9, 10, 11), range(4), strict=True):
        write(FRAME[part : part + 1].to_parquet(), f"parts/part.{number}.parquet")
    write("", "parts/_SUCCESS"), write("x", "parts/.part.2.parquet.crc")
    data = load({"path": "parts", "row_order": True})
    assert (triples(data), data.rows.time.tolist()) == (ROWS, [0, 1, 2, 3])
    assert triples(find_study(tmp_path / "parts").load(None, 2**30, 1)) == ROWS
    write(FRAME[["user", "item"]].to_parquet(), "parts/part.12.parquet")
    with pytest.raises(InputError, match=r"part\.12\.parquet lacks the column 'rating'"):
        load("parts")
    write("1,2,3", "parts/more.csv")
    with pytest.raises(InputError, match=r"folder of \.parquet files alone"):
        load("parts")


def test_partition_folders_are_a_column_of_text(load, triples, tmp_path):
    table = FRAME.assign(user=["007", "007", "7", "a/b"])
    table.to_parquet(tmp_path / "parts", partition_cols=["user"])
    assert [row[0] for row in triples(load("parts"))] == table["user"].tolist()


@given(
    lists=st.lists(st.lists(st.integers(0, 30), unique=True), min_size=1, max_size=9).filter(any),
    separator=st.sampled_from([" ", "  ", "\t", ",", ", "]),
    counted=st.booleans(),
)
def test_lists_give_a_pair_for_each_item(
    write, load, triples, monkeypatch, lists, separator, counted
):
    monkeypatch.setattr("recbench.data.readers.streams._CHUNK_LETTERS", 8)
    lines = [[len(items) if counted else user, *items] for user, items in enumerate(lists)]
    name = write("".join(separator.join(map(str, line)) + " \r\n" for line in lines) + "\n")
    data = load({"path": name, "format": "counted-lists" if counted else "lists"})
    assert triples(data) == [
        (str(user), str(item), 1) for user, items in enumerate(lists) for item in sorted(items)
    ]


def test_lists_serve_for_tags_and_keep_spaces_between_tabs(write, load):
    file = {"path": write("10\thard rock\tpop\n11\n12\tpop\n"), "format": "lists"}
    with pytest.raises(InputError, match="name the `separator`"):
        load(FRAME, item_tags=file)
    items = load(FRAME, item_tags=file | {"separator": "\t"}).items
    assert items.tags.ids.tolist() == ["hard rock", "pop"]
    assert items.tag_matrix.toarray().tolist() == [[1, 1], [0, 0], [0, 1]]


@pytest.mark.parametrize("letters", [1, 1000])
def test_netflix_blocks(letters, write, load, triples, monkeypatch):
    monkeypatch.setattr("recbench.data.readers.streams._CHUNK_LETTERS", letters)
    data = load({"path": write(gzip.compress(NETFLIX.encode()), "r.gz"), "format": "netflix"})
    assert triples(data) == ROWS
    assert np.diff(data.rows.time).tolist() == [2 * 86400, -86400, 2 * 86400]
    undated = load({"path": write("10:\n1,2005-01-02\n"), "format": "netflix"})
    assert undated.implicit and undated.rows.time is not None


@pytest.mark.parametrize(
    ("form", "text", "message"),
    [
        ("lists", "user items\n0 1 2\n1 2\n", "line 1: .*`header = true`"),
        ("lists", "0 1 2\n\n1 3 #N/A\n", "line 3: the item '#N/A'"),
        ("lists", "0\n1\n", "no data rows"),
        ("counted-lists", "2 5 6\n3 5 6\n", "line 2: the count is '3', but 2 follow"),
        ("counted-lists", "2 5 6\n\n1 5\n", "line 2: this line is empty"),
        ("netflix", "1,4,2005-01-02\n10:\n", "line 1: no line such as `544:`"),
        ("netflix", NETFLIX + "4,2\n", "line 9: 2 cells where a row has 3"),
        ("netflix", NETFLIX + "4,good,2005-01-05\n", "line 9: the value 'good'"),
    ],
)
def test_bad_lists_name_the_line(form, text, message, write, load):
    with pytest.raises(InputError, match=message):
        load({"path": write(text), "format": form})


@pytest.mark.parametrize("header", ["", '"id";"title";"year"\n'])
def test_quotes_escaped_with_backslashes(header, write, load):
    text = header + '"10";"A \\"Tall; Tree\\"";"1"\n"11";"C:\\\\";"2"\n"12";"x";"3"\n'
    names = load(FRAME, item_names={"path": write(text), "columns": [0, 1]}).items.names
    assert names.tolist() == ['A "Tall; Tree"', "C:\\", "x"]


def test_a_backslash_is_plain_where_the_file_is_valid_without_escapes(write, load):
    names = load(FRAME, item_names=write('10,"C:\\"\n11,"say ""a"""\n')).items.names
    assert names.tolist() == ["C:\\", 'say "a"', "12"]


def test_recboles_token_seq_holds_several_tags(write, load):
    name = write("item_id:token\tmood:token_seq\n10\tcalm dark\n11\t\n12\tdark\n", "r.item")
    items = load(FRAME, item_tags=name).items
    assert items.tags.ids.tolist() == ["calm", "dark"]
    assert items.tag_matrix.toarray().tolist() == [[1, 1], [0, 0], [0, 1]]

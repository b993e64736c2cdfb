import bz2
import gzip
import lzma
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

from recbench.common import limits
from recbench.common.errors import InputError
from recbench.data.readers.tables import read_columns
from recbench.data.readers.toml_file import read_toml

BODY = "1,10,4.5\n1,11,3\n2,10,0\n3,12,1250.25\n"
CLEAN = "user,item,rating\n" + BODY
ROWS = [("1", "10", 4.5), ("1", "11", 3.0), ("2", "10", 0.0), ("3", "12", 1250.25)]
FRAME = pd.DataFrame({"user": [1, 1, 2, 3], "item": [10, 11, 10, 12], "v": [4.5, 3, 0, 1250.25]})
GERMAN = CLEAN.replace(",", ";").replace(".", ",")

FORMS = {
    "no header": BODY,
    "tab": CLEAN.replace(",", "\t"),
    "pipe": BODY.replace(",", "|"),
    "colons": BODY.replace(",", "::"),
    "space": CLEAN.replace(",", " "),
    "aligned": "  1  10     4.5\n  1  11       3 \n  2  10       0\n  3  12 1250.25\n",
    "decimal comma": GERMAN,
    "decimal comma, no header": GERMAN.partition("\n")[2],
    "thousands points": GERMAN.replace("1250", "1.250"),
    "thousands spaces": GERMAN.replace("1250", "1\u00a0250"),
    "thousands commas": CLEAN.replace("1250.25", '"1,250.25"'),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "bom, no header": "\ufeff" + BODY,
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2).rstrip(),
    "blank rows": "\n" + CLEAN.replace("\n2", "\n\n  \n,,\n2") + "\n,,\n",
    "title": "My ratings, 2024\n\n" + CLEAN,
    "padded title": "My ratings,,\n,,\n" + CLEAN,
    "title, no header": "My ratings\n" + BODY,
    "title with a quote": '"Ratings\n' + CLEAN,
    "export details": "Exported,2024-01-31,\nRows,4,\n" + CLEAN,
    "sep line": "sep=;\n" + GERMAN,
    "comments": "# 4 ratings\n# user item rating\n" + BODY.replace(",", " "),
    "group names": "who,what,how\n" + CLEAN,
    "capitals and spaces": " User ID , MOVIE_ID , Rating \n" + BODY.replace(",", " , "),
    "unknown names": "kunde,ware,note\n" + BODY,
    "quoted": "".join(f'"{line}"\n' for line in CLEAN.replace(",", '", "').splitlines()),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "extra column": CLEAN.replace("\n", ',"a, b"\n'),
    "reversed": "".join(",".join(line.split(",")[::-1]) + "\n" for line in CLEAN.splitlines()),
    "pandas index": FRAME.rename(columns={"v": "rating"}).to_csv(),
    "float ids": FRAME.astype(float).to_csv(index=False),
    "savetxt": FRAME.astype(float).to_csv(index=False, header=False, float_format="%.18e"),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_rows(form, write, load, triples):
    assert triples(load(write(FORMS[form]))) == ROWS


@pytest.mark.parametrize(
    ("suffix", "pack"),
    [
        (".gz", gzip.compress),
        (".BZ2", bz2.compress),
        (".xz", lzma.compress),
        (".zst", lambda data: pa.compress(data, "zstd", asbytes=True)),
    ],
)
def test_compressed_text_whole_and_cut(suffix, pack, write, load, triples):
    assert triples(load(write(pack(CLEAN.encode()), f"r.csv{suffix}"))) == ROWS
    long = pack("".join(f"{n},{n * n},1\n" for n in range(3000)).encode())
    with pytest.raises(InputError, match="cannot be read"):
        load(write(long[:-40], f"cut.csv{suffix}"))


def test_zip_of_one_file(tmp_path, load, triples):
    with zipfile.ZipFile(tmp_path / "r.zip", "w") as archive:
        archive.writestr("r.csv", CLEAN)
    assert triples(load("r.zip")) == ROWS
    with zipfile.ZipFile(tmp_path / "r.zip", "a") as archive:
        archive.writestr("other.csv", CLEAN)
    with pytest.raises(InputError, match="holds 2 files"):
        load("r.zip")


@pytest.mark.parametrize(
    "name", ["r*.csv", "r[1].csv", "r?.csv", 'it\'s "r".csv', "日本/u=1/r.csv"]
)
def test_names_are_never_patterns(name, write, load, triples, tmp_path):
    write("9,9,9\n", "r1.csv")
    assert triples(load(write(CLEAN, name))) == ROWS
    FRAME.to_parquet(tmp_path / "plain")
    assert triples(load(write((tmp_path / "plain").read_bytes(), name + ".parquet"))) == ROWS


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.astype(str),
        FRAME.astype({"user": "category", "item": float}),
        FRAME.set_index(["user", "item"]),
        FRAME.set_axis(range(3), axis=1),
        FRAME.assign(user=[1, "1", 2, "3"]).iloc[::-1],
    ],
)
def test_dataframes(frame, load, triples):
    assert triples(load(frame)) == ROWS


@pytest.mark.parametrize("form", ["coo", "csr", "csc"])
def test_stored_zeros_of_a_matrix_are_observations(form, load, triples):
    matrix = sparse.coo_array((FRAME["v"], (FRAME["user"], FRAME["item"])))
    assert triples(load(matrix.asformat(form))) == ROWS


def test_ids_are_text(write, load):
    data = load(write("u,i,r\n7,10,1\n007,9,1\nNA,3000000000,1\n7.0,-2,1\n7," + "9" * 30 + ",1\n"))
    assert data.users.ids.tolist() == ["007", "7", "7.0", "NA"]
    assert data.items.ids.tolist() == ["-2", "9", "10", "3000000000", "9" * 30]
    assert any("look like another" in note for note in data.notes)


def test_ids_that_look_the_same_are_one(write, load):
    data = load(write("user,item\na,Caf\u00e9 Noir\nb,Cafe\u0301\u00a0Noir\n"))
    assert data.items.ids.tolist() == ["Café Noir"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_must_be_named(encoding, write, load):
    name = write("user,item\nann,up\nzoë,€5\n".encode(encoding))
    with pytest.raises(InputError, match=r"r.csv, line \d: this is not utf-8 text.*`encoding`"):
        load(name)
    assert load({"path": name, "encoding": encoding}).items.ids.tolist() == ["up", "€5"]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ('1\t"Weird" Al\n2\t"Quoted"\n', ['"Weird" Al', '"Quoted"']),
        ('1\t"Heroes\n2\tMix 12"\n', ['"Heroes', 'Mix 12"']),
        ('1\t"Say ""hi"""\n2\t"a\tb"\n', ['Say "hi"', "a\tb"]),
        ('1,"two\nlines"\n2,12" Mix\n', ["two\nlines", '12" Mix']),
    ],
)
def test_quotes(text, names, write, tmp_path):
    table = read_columns(write(text), tmp_path, {"item": "id", "name": "text"})
    assert table["name"].tolist() == names


LONG = "user,item,rating\n" + "".join(f"{n},1,1\n" for n in range(300))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "r.csv is empty"),
        ("user,item,rating\n", "no data rows"),
        ("1\n2\n3\n", "`separator`"),
        (CLEAN + "\n4,1,\n", "line 7: the value is missing"),
        (CLEAN + "4,1,inf\n", "line 6: the value 'inf' is not a finite"),
        (CLEAN + "4,1,1e999\n", "line 6: the value '1e999' is not a finite"),
        ("1,10,n/a\n" + BODY, "line 1: the value 'n/a' is not a number"),
        ('Title\nuser,item,rating\n"a\nb",1,2\n\n,,\nc,1,good\n', "line 7: the value 'good'"),
        (CLEAN + ",1,2\n", "line 6: the user is missing"),
        (CLEAN + "#N/A,1,2\n", "line 6: the user '#N/A' is a spreadsheet's error"),
        (CLEAN + "1.23457E+11,1,2\n", "line 6: .* is a rounded number"),
        (CLEAN + "4,1,4,5\n", "line 6: 4 columns where the table has 3"),
        (LONG + "4,2,4,5,6,7\n", "line 302: 6 columns"),
        ("1,10,4,5\n1,11,3,5\n2,10,3\n", "line 3: 3 numbers where other rows have 4"),
        ("a,10,4,5\na,11,3,5\nb,10,3\n", "line 3: 3 of the 4 columns"),
        (LONG.replace("rating", "rating,note") + '4,2,1,"oops\n5,2,1,x\n', "line 302: .*quote"),
        ("1;10;1.250\n1;11;3\n", "line 1: .*`decimal"),
        ("1\t10\t1,250\n1\t11\t3\n", "line 1: .*`decimal"),
        ("1;10;4,5\n1;11;3.5\n", "line 2: .*another decimal mark"),
        ("user,item\n1,2\nuser,item\n3,4\n", "line 3: the header is repeated"),
        ("user,item\na,b\nuser,item\nc,d\n", "line 3: the header is repeated"),
        (CLEAN + "Total:,43,1257.75\n", "line 6: 'Total:' looks like a row of totals"),
        ("user,item\n-,-\n1,2\n3,4\n", "line 2: this row under the header"),
        ("0,1,2\n" + BODY, "line 1: .*`header = true`"),
        ("kunde,item\nann,up\nbob,heat\n", "line 1: .*`header = true`"),
        ("item,note,x\n" + BODY, "which column is the user"),
        ("user,item,session_id\n" + BODY, "which column is the value"),
        ("user,item,year\n" + BODY, "which column is the value"),
        ("user,item,timestamp,note\n1,2,881250949,4\n", "which column is the value"),
        (",a,b,c\n0,1,10,4\n1,1,11,3\n", "which column is the user"),
        ("user,item,time\n" + BODY, "may hold times or values"),
        ("1,10,881250949\n1,11,881250950\n", "column 2 looks like a time"),
        ("1,10,2020-01-31,4\n1,11,2020-02-01,3\n", "column 2 looks like a time"),
    ],
)
def test_doubtful_files_are_refused_with_line_and_cause(text, message, write, load):
    with pytest.raises(InputError, match=message) as error:
        load(write(text))
    assert "r.csv" in str(error.value)


@pytest.mark.parametrize(
    ("text", "keys", "first"),
    [
        ("1;10;1.250\n", {"decimal": ","}, ("1", "10", 1250)),
        ("1;10;1.250\n", {"decimal": "."}, ("1", "10", 1.25)),
        ("0,1,2\n5,6,7\n", {"header": True}, ("5", "6", 7)),
        ("0,1,2\n5,6,7\n", {"header": False}, ("0", "1", 2)),
        ("1~10~4\n", {"separator": "~"}, ("1", "10", 4)),
        ("1,10,881250949\n", {"columns": [0, 1, 2]}, ("1", "10", 881250949)),
        ("user,item,time\n1,10,35\n", {"columns": [0, 1, 2]}, ("1", "10", 35)),
        ("A,B,C\n4,10,1\n", {"columns": ["c", "b", "a"]}, ("1", "10", 4)),
        ("kunde,ware\nk1,w1\nk2,w1\n", {}, ("k1", "w1", 1)),
        ("ann,up\nbob,book\n", {}, ("ann", "up", 1)),
    ],
)
def test_keys_settle_doubts(text, keys, first, write, load, triples):
    assert triples(load({"path": write(text), **keys}))[0] == first


@pytest.mark.parametrize("keys", [{}, {"columns": ["user", "item", "timestamp"]}, {"time": 2}])
def test_a_timestamp_is_never_a_value(keys, write, load):
    data = load({"path": write("user,item,timestamp\n1,2,881250949\n"), **keys})
    assert data.implicit
    assert (data.rows.value.tolist(), data.rows.time.tolist()) == ([1], [881250949])


@pytest.mark.parametrize(
    "time",
    [
        *("1706659200", "1706659200000", "1.7066592e9", "20240131", "2024-01-31", "2024/01/31"),
        *("2024-01-31T01:00:00+01:00", "31/01/2024", "1/31/2024 12:00 AM", "31.01.2024 00:00"),
        *("31 Jan 2024", '"January 31, 2024"'),
    ],
)
def test_times(time, write, load):
    data = load({"path": write(f"1,2,3,{time}\n"), "columns": [0, 1, 2, 3]})
    assert data.rows.time.tolist() == [1706659200]


def test_typed_times(load):
    moment = pd.Timestamp("2024-01-31 09:00", tz="Asia/Tokyo")
    assert set(load(FRAME.assign(date=moment)).rows.time) == {1706659200}


def test_dates_that_read_two_ways(write, load):
    name = write("user,item,rating,date\n1,2,3,01/02/2024\n")
    with pytest.raises(InputError, match=r"line 2: .*`time_format = \"%d/%m/%Y\"`"):
        load({"path": name, "time": "date"})
    assert load({"path": name, "time_format": "%m/%d/%Y"}).rows.time.tolist() == [1704153600]
    unasked = load(name)
    assert unasked.rows.time is None
    assert "times left out" in unasked.notes[1]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (FRAME.assign(v=[1, np.nan, 1, 1]), "position 1: the value is missing"),
        (FRAME.assign(user=[1, 1, None, 3]), "position 2: the user is missing"),
        (FRAME.assign(user=[1, 1, 2.0**60, 3]), "position 2: .*rounded"),
        (FRAME.assign(item=[[1], [2], [3], [4]]), "holds lists"),
        (FRAME.head(0), "no data rows"),
    ],
)
def test_bad_frames(frame, message, load):
    with pytest.raises(InputError, match=message):
        load(frame)


def test_sources_that_are_not_tables(write, load):
    for source, message in [
        ("absent.csv", "does not exist"),
        (".", "is not a file"),
        (write(b"PK", "r.xls"), "save it as CSV"),
        (write(b"PAR1 cut", "r.parquet"), "damaged Parquet"),
        ({"path": write(CLEAN), "columns": ["user", "iten"]}, "did you mean 'item'"),
        ({"path": "r.csv", "columns": [0, 5]}, "no column 5"),
        ({"path": "r.csv", "columns": [0, 0]}, "two roles"),
        ({"path": "r.csv", "colums": [0]}, "did you mean 'columns'"),
        ({"path": "r.csv", "encoding": "rot13"}, "unknown encoding"),
    ]:
        with pytest.raises(InputError, match=message):
            load(source)


def test_limits(write, load, monkeypatch):
    with pytest.raises(InputError, match="raise --memory"):
        load(write(LONG), memory=1000)
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 1500)
    for name in "r.csv", write(gzip.compress(LONG.encode()), "r.gz"):
        with pytest.raises(InputError, match="above the limit"):
            load(name)


def test_many_batches_leave_no_file_behind(write, load, tmp_path, monkeypatch):
    monkeypatch.setattr("recbench.data.readers.source.BATCH_ROWS", 7)
    scratch = tmp_path / "scratch [1]"
    scratch.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    assert load(write(LONG)).users.ids.tolist() == [str(n) for n in range(300)]
    assert {path.name for path in tmp_path.rglob("*")} == {"r.csv", scratch.name}


def test_read_columns_finds_optional_roles_by_name(write, tmp_path):
    roles = {"user": "id", "item": "id", "prediction": "number", "rank": "number"}
    for text, expected in [
        ("item,user,rank\n007,1,2\n", {"rank": 2}),
        ("user,item,value,prediction\n1,007,5,4.5\n", {"prediction": 4.5}),
        ("1,007,4.5\n", {"prediction": 4.5}),
    ]:
        table = read_columns(write(text), tmp_path, roles, optional=["prediction", "rank"])
        assert table.to_dict("records") == [{"user": "1", "item": "007", **expected}]


def test_read_toml(write, tmp_path, monkeypatch):
    assert read_toml(tmp_path / write('\ufeff[a]\r\nb = "é"\r\n')) == {"a": {"b": "é"}}
    for content, message in [
        ("[a]\nb = “c”\n", "line 2: .*straight quotes"),
        ('\n\nb = "C:\\Users"\n', "line 3: .*single quotes"),
        ("a = [1,", "line 1: not valid TOML"),
        (b"a = 1\nb = '\xe9'", "line 2: this is not UTF-8"),
        ("a = " + "[" * 5000, "nested too deeply|not valid TOML"),
    ]:
        with pytest.raises(InputError, match=f"s.toml.*({message})"):
            read_toml(tmp_path / write(content, "s.toml"))
    monkeypatch.setattr(limits, "MAX_STUDY_BYTES", 4)
    with pytest.raises(InputError, match="above the limit"):
        read_toml(tmp_path / write("a = 1"))

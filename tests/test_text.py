import csv
import io
import unicodedata

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from recbench.common.text import csv_bytes, long_csv_bytes, plain, undefuse


def rows_of(frame, write=csv_bytes):
    return list(csv.reader(io.StringIO(write(frame).decode(), newline="")))


def test_formulas_are_defused_and_numbers_are_not():
    cells = ["=1+1", "+a", "-1+1", "@a", "\t=a", "-0.5", "a=b", "マリス", "\r=a"]
    frame = pd.DataFrame({"=name": cells, "kind": pd.Categorical(cells), "number": -1.5})
    shown = ["'=1+1", "'+a", "'-1+1", "'@a", "'\t=a", "-0.5", "a=b", "マリス", "\\r=a"]
    assert rows_of(frame) == [["'=name", "kind", "number"], *([s, s, "-1.5"] for s in shown)]
    assert frame["=name"].tolist() == cells


@given(st.lists(st.text("'=+-@\" ,\n\t1aマ", max_size=5), min_size=1))
def test_defusing_can_be_undone(cells):
    rows = rows_of(pd.DataFrame({"text": cells, "n": 0}))[1:]
    assert [undefuse(text) for text, _ in rows] == cells


_CELLS = st.none() | st.text("'=\" ,\n\r\x1b1aマ", max_size=4)


@given(st.lists(st.tuples(_CELLS, st.floats())))
def test_a_long_table_reads_back_as_a_short_one_does(rows):
    frame = pd.DataFrame(rows, columns=["=text", "number"]).astype({"number": float})
    header, *found = rows_of(frame, long_csv_bytes)
    assert [header, *([text, number and repr(float(number))] for text, number in found)] == (
        rows_of(frame)
    )


def test_a_long_table_quotes_only_what_needs_it_and_keeps_its_decimal_points():
    frame = pd.DataFrame({"user": ["a,", "=b"], "time": [1.6e9, 0.5]})
    assert long_csv_bytes(frame) == b'user,time\n"a,",1600000000.0\n\'=b,0.5\n'


def test_plain_spells_out_control_characters_only():
    assert plain("[bold]マリス\x1b[2J\n\u202e") == "[bold]マリス\\x1b[2J\\n\\u202e"
    assert all(unicodedata.category(c) != "Cc" for c in plain("".join(map(chr, range(256)))))

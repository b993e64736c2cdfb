"""Where the roles of columns are in doubt, the reader stops and names the key that settles it."""

import pytest

from recbench.common.errors import InputError

PAIRS = [(user, item, 1 + (user + item) % 5) for user in (7, 8, 9) for item in (20, 21)]


def table(row, header=""):
    rows = (row.format(n=n, u=u, i=i, r=r, odd=n * 7 % 11) for n, (u, i, r) in enumerate(PAIRS))
    return header + "\n".join(rows) + "\n"


@pytest.mark.parametrize(
    ("text", "doubt", "columns"),
    [
        (table("{u},2019-05-0{r}T10:0{n}:00Z,{r},{i}"), "column 1 looks like a time", [0, 3, 2]),
        (table("{u},155700000{n},{i},{r}"), "column 1 looks like a time", [0, 2, 3]),
        (table("2019-05-0{r},{u},{i},{r}"), "column 0 looks like a time", [1, 2, 3]),
        (table("{u} {i} 3 {r} 2"), "5 columns and no header", [0, 1, 3]),
        (table("{u},{i},3,1,{r},2019-05-01"), "6 columns and no header", [0, 1, 4]),
        (table("{u},{i},3,{r}", "user,item,shelf,grade\n"), "'shelf' or 'grade'", [0, 1, 3]),
        (table("{n},{u},{i},{r}"), "column 0 never repeats", [1, 2, 3]),
        (table("{odd},{u},{i},{r}"), "column 0 never repeats", [1, 2, 3]),
    ],
    ids=range(8),
)
def test_a_doubt_stops_the_run_and_columns_settles_it(text, doubt, columns, write, load, triples):
    with pytest.raises(InputError, match=f"{doubt}.*`columns = "):
        load(write(text))
    data = load({"path": "r.csv", "columns": columns})
    assert triples(data) == [(str(u), str(i), r) for u, i, r in PAIRS]


def test_lists_of_equal_length_are_not_taken_for_ratings(write, load):
    with pytest.raises(InputError, match='`format = "lists"`'):
        load(write(table("{n} {i} {u}")))


def test_a_test_file_may_hold_one_row_a_user(write, load):
    train = write("".join(f"{user},{item},{item}\n" for user in range(6) for item in (1, 2)), "a")
    test = write("".join(f"{user},3,1\n" for user in range(6)), "b")
    assert len(load(folds=[{"train": train, "test": test}]).folds[0].test) == 6


def test_roles_taken_by_order_are_shown_on_the_first_row(write, load):
    note = load(write(table("B{i},A{u},{r}"))).notes[0]
    assert note.endswith("the first is user 'B20', item 'A7', value '3'")
    assert "the first is" not in load(write(table("{i},{u},{r}", "item,user,rating\n"))).notes[0]


def test_a_files_key_under_data_is_sent_to_its_place(load):
    with pytest.raises(InputError, match=r'ratings = \{ path = "...", row_order = '):
        load("r.csv", row_order=True)

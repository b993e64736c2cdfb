import numpy as np
import pandas as pd
import pytest

from recbench.common.errors import InputError
from recbench.common.parameters import Parameters
from recbench.study.file.spec import StudySpec


def study(*, number, flag, text, several):
    run = {
        "model": text("mf"),
        "params": {"rank": number(3)},
        "tune": {"reg": several([0.5, 2.0]), "other": [number(1), number(2)]},
    }
    table = {
        "seed": number(4),
        "data": {"ratings": "a.csv", "k_core": number(2), "binarize": flag(True)},
        "split": {"seeds": several([0, 1])},
        "evaluate": {"k": several([5, 10])},
        "runs": [run],
    }
    return StudySpec.parse(table, "study").model_dump_json()


@pytest.mark.parametrize("several", [np.array, pd.Series, pd.Index])
def test_numpy_values_give_the_same_study_as_pythons(several):
    plain = study(number=int, flag=bool, text=str, several=list)
    assert study(number=np.int32, flag=np.bool_, text=np.str_, several=several) == plain


class Settings(Parameters):
    rank: int = 1
    grid: list[int] | None = None
    weights: np.ndarray | None = None


def test_a_range_is_a_list_unless_it_is_vast():
    assert Settings.parse({"grid": range(2, 7, 2)}, "here").grid == [2, 4, 6]
    with pytest.raises(InputError, match="more values than the limit"):
        Settings.parse({"grid": range(10**30)}, "here")


def test_a_numpy_boolean_is_no_number():
    with pytest.raises(InputError, match="rank: give a number, not true"):
        Settings.parse({"rank": np.True_}, "here")


def test_a_parameter_that_is_declared_an_array_stays_one():
    weights = np.ones(3, np.float32)
    assert Settings.parse({"weights": weights}, "here").weights is weights
    assert Settings.parse({"weights": [1, 2]}, "here").weights.tolist() == [1, 2]

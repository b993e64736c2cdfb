import shutil
from pathlib import Path

import pytest

from recbench.audit.compare import compare_outputs
from recbench.common.errors import InputError

SCORES = {"n_test": 2000, "rmse": 0.9, "popularity@10": 200.0}


@pytest.fixture
def compare(make_output, make_record):
    def fits(changes):
        return [make_record(run, **{"scores": SCORES} | fields) for run, fields in changes.items()]

    def run(found, expected=None, hashes=None, **options):
        out = make_output("out", fits(found), **hashes or {})
        wanted = make_output("expected", fits(expected or {"a": {}, "b": {}}))
        for name in ("runs", ".recbench"):
            shutil.rmtree(wanted / name)
        return compare_outputs(out, wanted, **options)

    return run


def test_scores_that_an_earlier_release_did_not_take_are_left_aside(make_output, make_record):
    first = Path(__file__).parent / "format-1"
    for rmse, agrees in ((0.9, True), (0.95, False)):
        record = make_record(scores={"n_test": 2000, "rmse": rmse, "n_ranked_warm": 3})
        assert compare_outputs(make_output(str(rmse), [record]), first).agrees == agrees


def test_small_differences_and_times_do_not_count(compare):
    scores = SCORES | {"rmse": 0.9015, "popularity@10": 200.2}
    found = compare({"b": {"scores": scores, "fit_seconds": 9}, "a": {"status": "max-steps"}})
    assert (found.agrees, found.fits, found.scores) == (True, 2, 6)
    assert found.largest_difference == pytest.approx(0.0015)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"scores": SCORES | {"rmse": 0.903}}, "b: rmse is 0.903, expected 0.9"),
        ({"scores": SCORES | {"rmse": 0.8}}, "b: rmse is 0.8, expected 0.9"),
        ({"scores": SCORES | {"rmse": float("inf")}}, "b: rmse is inf, expected 0.9"),
        ({"scores": SCORES | {"rmse": float("nan")}}, "b: rmse is missing, expected 0.9"),
        ({"scores": SCORES | {"n_test": 2001}}, "b: n_test is 2001, expected 2000"),
        ({"scores": SCORES | {"mae": 0.5}}, "b: mae is 0.5, expected none"),
        ({"scores": {}, "status": "diverged"}, "b: status diverged, expected converged"),
    ],
)
def test_a_difference_is_reported(compare, fields, problem):
    assert compare({"a": {}, "b": fields}).problems == [problem]


def test_the_tolerance_can_be_widened(compare):
    assert compare({"a": {}, "b": {"scores": SCORES | {"rmse": 0.95}}}, tolerance=0.1).agrees


@pytest.mark.parametrize("tolerance", [-1, float("nan"), float("inf")])
def test_a_tolerance_that_means_nothing_is_refused(compare, tolerance):
    with pytest.raises(InputError, match="tolerance"):
        compare({"a": {}}, tolerance=tolerance)


def test_time_limited_fits_are_left_aside(compare):
    found = compare({"a": {}, "b": {"status": "time-limit", "scores": {"rmse": 5.0}}})
    assert (found.agrees, found.fits, found.time_limited) == (True, 1, ["b"])


@pytest.mark.parametrize("fits", [{}, {"a": {"status": "time-limit"}}])
def test_comparing_nothing_fails(compare, fits):
    assert "nothing was compared" in compare(fits, subset=True).problems[0]


@pytest.mark.parametrize(("subset", "more"), [(True, []), (False, ["b: expected, but missing"])])
def test_missing_and_extra_fits(compare, subset, more):
    found = compare({"a": {}, "c": {}}, subset=subset)
    assert found.problems == ["c: not among the expected fits", *more]


@pytest.mark.parametrize("kind", ["data", "split"])
def test_other_data_or_splits_disagree(compare, kind):
    (problem,) = compare({"a": {}, "b": {}}, hashes={f"{kind}_hash": "other"}).problems
    assert kind in problem


@pytest.mark.parametrize(
    "harm",
    [
        lambda text: "",
        lambda text: text.replace("0.9", "x"),
        lambda text: text.splitlines()[0],
    ],
)
def test_a_damaged_table_is_bad_input(make_output, make_record, harm):
    out = make_output("out", [make_record()])
    (out / "runs.csv").write_text(harm((out / "runs.csv").read_text()))
    with pytest.raises(InputError, match="run the study again"):
        compare_outputs(out, out)

"""A plug-in's mistakes: its own frames are shown, and none of recbench's."""

import pytest

import recbench
from recbench.study.listener import Listener


class Broken(recbench.Model):
    shift: int = 0

    def fit(self, train, context):
        try:
            return train.no_such_thing
        except AttributeError as error:
            raise LookupError("a wrong guess") from error


class Lines(Listener):
    def __init__(self):
        self.lines = []

    def say(self, line):
        self.lines.append(line)


@pytest.mark.slow
@pytest.mark.parametrize("tune", [{}, {"tune": {"shift": [1, 2]}}])
def test_it_is_shown_once_and_never_saved(tmp_path, monkeypatch, tune):
    monkeypatch.setattr("recbench.api._write_report", lambda output: None)
    monkeypatch.setitem(recbench.registry.models._entries, "broken", Broken)
    study = {"data": {"name": "toy"}, "model_seeds": [0, 1], "runs": [{"model": "broken"} | tune]}
    runs = recbench.run(study, out=tmp_path, listener=(told := Lines()))
    assert runs["status"].tolist() == ["failed", "failed"]
    frames = [line for line in told.lines if line.startswith("  File ")]
    assert len(frames) == 2 and all(__file__ in frame for frame in frames)
    assert {"    return train.no_such_thing", "LookupError: a wrong guess"} <= set(told.lines)
    assert not any(__file__ in path.read_text() for path in tmp_path.glob("runs/*/fit.json"))

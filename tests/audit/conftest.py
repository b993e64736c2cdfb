import numpy as np
import pandas as pd
import pytest

from recbench import registry


@pytest.fixture(scope="session")
def ratings():
    rng = np.random.default_rng(0)
    user, item = np.nonzero(rng.random((40, 50)) < 0.3)
    return pd.DataFrame({"user": user, "item": item, "rating": rng.integers(1, 6, len(user))})


@pytest.fixture
def project(tmp_path, monkeypatch, ratings):
    """A working folder with data/ratings.csv. What its plug-ins register is forgotten after."""
    (tmp_path / "project/data").mkdir(parents=True)
    ratings.to_csv(tmp_path / "project/data/ratings.csv", index=False)
    monkeypatch.chdir(tmp_path / "project")
    for entries in (registry.models, registry.metrics):
        monkeypatch.setitem(vars(entries), "_entries", dict(entries._entries))
    return tmp_path / "project"


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr("recbench.api._write_report", lambda output: None)


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("recbench.report.build.picture_files", lambda *_: {})
    monkeypatch.setattr("recbench.report.build.render_page", lambda *_: "page")

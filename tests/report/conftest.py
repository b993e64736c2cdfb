"""Saved results whose true differences are known, made without fitting anything."""

import zlib

import numpy as np
import pandas as pd
import pytest

from recbench.evaluation.columns import describe_metrics
from recbench.evaluation.significance import Totals, compare
from recbench.evaluation.spec import EvaluateSpec
from recbench.report.build import study_tables
from recbench.report.datasets import DatasetResults
from recbench.saved.fits import run_names, save_fit
from recbench.saved.output import Output
from recbench.saved.records import (
    DataRecord,
    FitRecord,
    FitTables,
    Manifest,
    SplitRecord,
    StoreRecord,
    TuningRecord,
)
from recbench.saved.results import load_results, write_index

AWKWARD_LABELS = (
    "a & b_c 5% $x^2$ #1 {~}",
    "[bold]x|y[/bold]",
    "<script>alert(1)</script>",
    "=1+1",
    "日本語のモデル",
    "_λ \\input{x} *z* -- `q`",
    "../../up\x1b[2J\nline",
)


class Study:
    """Builds an output folder, fit by fit."""

    def __init__(self, path, splits=2, users=40, rows=400):
        self.path, self.users, self.rows = path, users, rows
        self.splits = [f"seed{number}" for number in range(splits)]
        self.fits = {}
        self.cold_users, self.unranked_users = 0, 0

    def add(self, label, solver="", *, noise=1.0, hits=None, on=None, trace=None, **fields):
        """Errors have the spread `noise`; `hits` is the mean of every ranking metric."""
        for split in on or self.splits:
            record = {"model": "m", "status": "converged", "cpu": "Test CPU", "fit_seconds": 2.0}
            record |= {"seeded": False} | fields
            tables, scores, seed = FitTables(), {}, record.get("model_seed") or ""
            if record["status"] not in ("diverged", "failed", "missing"):
                tables, scores = self._score(f"{label} {solver}{seed}", split, noise, hits)
            if trace is not None:
                seconds, objective = (np.array(part, float) for part in trace)
                steps = np.arange(len(seconds))
                errors = 1 + 1 / (1 + steps)
                tables.trace = pd.DataFrame(
                    {"step": steps, "seconds": seconds, "objective": objective}
                ).assign(train_mse=errors, test_rmse=errors)
                ending = {"steps": steps[-1], "objective": objective[-1]}
                record = {**ending, **record, "fit_seconds": seconds[-1]}
            if "tuning" in record:
                tables.trials = pd.DataFrame(
                    [
                        {"trial": 0, "reg": reg, "bandwidth": width, "score": 1 + reg, "seconds": 1}
                        for reg in (0.01, 0.03, 0.1, 0.3, 1.0)
                        for width in (1.0, np.inf)
                    ]
                )
            (run,) = run_names([(label, solver, f"{split}{seed and f'-model{seed}'}")])
            names = {"run": run, "key": run, "label": label, "solver": solver, "split": split}
            self.fits[run] = FitRecord(scores=scores, **names, **record), tables
        return self

    def _score(self, name, split, noise, hits):
        shared = np.random.default_rng(zlib.crc32(split.encode()))
        own = np.random.default_rng(zlib.crc32(f"{name} {split}".encode()))
        user = shared.integers(self.users, size=self.rows)
        ratings = shared.geometric(0.15, self.rows).astype(np.int32) - 1
        per_user = {"user": pd.array(np.arange(self.users).astype(str), dtype="string")}
        scores, predictions = {"n_test": self.rows}, None

        def pool(column, who, values):
            per_user[f"{column}:sum"] = np.bincount(who, values, self.users)
            per_user[f"{column}:count"] = np.bincount(who, minlength=self.users)
            scores[column] = float(values.mean() ** (0.5 if "rmse" in column else 1))

        if noise is not None:
            error = noise * shared.normal(size=self.rows) + 0.1 * noise * own.normal(size=self.rows)
            pool("rmse", user, error**2)
            pool("mae", user, abs(error))
            for group, rows in {"warm": ratings > 0, "cold_item": ratings == 0}.items():
                pool(f"rmse_{group}", user[rows], error[rows] ** 2)
                scores[f"n_{group}"] = int(rows.sum())
            predictions = pd.DataFrame(
                {"user": pd.Categorical.from_codes(user, per_user["user"]), "item": "1"}
            ).assign(value=3.0, prediction=3 + error, user_ratings=5, item_ratings=ratings)
        if hits is not None:
            for column in ("precision@5", "ndcg@5", "precision@10", "ndcg@10"):
                who, values = np.arange(self.users), hits + own.uniform(-0.05, 0.05, self.users)
                cold = who < self.cold_users
                values[cold] = 0.9
                pool(column, who, values)
                for group, chosen in {"warm": ~cold, "cold_user": cold}.items():
                    scores[f"n_ranked_{group}"] = int(chosen.sum())
                    if chosen.any():
                        pool(f"{column}_{group}", who[chosen], values[chosen])
            scores["n_ranked_users"] = self.users
            scores["n_test_users"] = self.users + self.unranked_users
            scores |= {f"{name}@{k}": hits for name in ("coverage", "popularity") for k in (5, 10)}
        return FitTables(predictions, pd.DataFrame(per_user)), scores

    def save(
        self,
        reference=None,
        tag_rows=None,
        name="study",
        data=None,
        implicit=False,
        published=(),
        protocol="",
        preparation=None,
        **keys,
    ):
        sizes = {"users": self.users, "items": 90, "ratings": 5 * self.rows}
        parts = {"n_train": 4 * self.rows - 100, "n_validation": 100, "n_test": self.rows}
        manifest = Manifest(
            name=name,
            command="recbench run study.toml --out out",
            study={"name": name, "data": data or {}, **keys},
            protocol=protocol,
            published=published,
            data=DataRecord(
                name=name,
                hash="d0",
                transform="log",
                implicit=implicit,
                tag_rows=tag_rows,
                preparation=preparation or {},
                **sizes,
            ),
            split_description="random 80/20 split",
            splits=[SplitRecord(name=split, hash="s0", **parts) for split in self.splits],
            metrics=describe_metrics(EvaluateSpec(k=[5, 10])),
            reference=reference,
            skipped=["myfm: skipped, since it is not installed"],
            versions={"recbench": "0"},
            cpu="Test CPU",
            threads=1,
            memory_bytes=2**30,
        )
        with Output(self.path) as output:
            for record, tables in self.fits.values():
                save_fit(output, record, tables, None)
            write_index(output, manifest, [record for record, _ in self.fits.values()])
        return load_results(self.path)

    def tables(self, **options):
        results = self.save(**options)
        return {table.name: table for table in study_tables(DatasetResults(results))}


def plain_difference(reference, other, column, pooling):
    """The test of two unseeded models, from a frame of users for each split."""

    def fits(frame):
        totals = (frame[f"{column}:{part}"].to_numpy() for part in ("sum", "count"))
        return [[Totals(frame["user"].astype(int).to_numpy(), *totals)]]

    return compare(zip(map(fits, reference), map(fits, other), strict=True), pooling)


def full_study(path, **sizes):
    """Every table and figure applies to it, and its labels are awkward."""
    store = StoreRecord(
        role="item-similarity",
        shape=(90, 90),
        block_shape=(30, 30),
        grid_blocks=9,
        stored=3,
        skipped_empty=5,
        skipped_mirror=1,
        bytes=12_345,
        build_seconds=0.5,
        reused=False,
        block_map=["110", "110", "000"],
        block_map_unordered=["111"] * 3,
    )
    tuning = TuningRecord(
        metric="rmse",
        higher_is_better=False,
        method="20% hold-out of the training rows",
        trials=10,
        seconds=1,
        best={"reg": 0.01, "bandwidth": np.inf},
        on_edge=["reg"],
    )
    ours = {"hits": 0.3, "stores": [store], "tuning": tuning, "peak_mib": 250, "prepare_seconds": 3}
    limited = {
        "status": "time-limit",
        "time_limit": 30,
        "partial_pass": 0.5,
        "prepare_reused": True,
    }
    study = Study(path, **sizes)
    study.add("ours", "als", trace=([0, 1, 2, 4], [900, 102, 100.5, 100]), **ours)
    study.add("ours", "loop", noise=1.3, trace=([0, 12, 30], [900, 400, 150]), **ours, **limited)
    study.add("ours", "sgd", status="diverged", trace=([0, 0.1, 0.2], [900, 1e300, np.nan]))
    study.add("no tags", "als", noise=1.2, trace=([0, 1, 2], [90, 60, 50]), ablation_of="ours")
    study.add("peer", noise=0.8, hits=0.4, model="ease", steps=2, validation_metric="ndcg@10")
    learnt = {"step": [1, 2, 3], "seconds": 1.0, "loss": [5, 4, 3], "validation": [0.1, 0.3, 0.2]}
    study.fits["peer-seed0"][1].trace = pd.DataFrame(learnt)
    study.add("popularity", noise=None, hits=0.1)
    study.add("broken", status="failed", notes=["KeyError: '[/red] <b>'"])
    for number, label in enumerate(AWKWARD_LABELS):
        study.add(label, "als", noise=1.1 + number / 9, trace=([0, 1, 2], [9, 4 + number / 9, 4]))
    return study


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path / "out")


@pytest.fixture
def other_study(tmp_path):
    return Study(tmp_path / "other")


@pytest.fixture(scope="session")
def awkward_labels():
    return AWKWARD_LABELS


@pytest.fixture(scope="session")
def reported(tmp_path_factory):
    """The folder of `full_study`, with its report. Tests must not change it."""
    from recbench.report.build import write_report

    path = tmp_path_factory.mktemp("report") / "out"
    published = [
        {"label": label, "source": source, "scores": {"rmse": 0.9123, "ndcg@10": 0.9876}}
        for label, source in [("peer", AWKWARD_LABELS[0]), ("theirs", AWKWARD_LABELS[2])]
    ]
    full_study(path).save(
        "ours", tag_rows="all", name="R&D <i>研究</i>", published=published, report={}
    )
    with Output(path) as output:
        write_report(output)
    return path

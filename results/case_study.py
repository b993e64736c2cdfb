"""Writes this folder's README from the studies' full outputs."""

import numpy as np
import pandas as pd

import recbench
from recbench.report.escape import markdown_text as markdown

PUBLISHED_RMSE = 1.14
USER, ARTIST = "2", "MALICE MIZER"
TABLES = (
    *("protocol", "main", "accuracy", "topk", "differences"),
    *("ablations", "tuning", "cost", "race"),
)
FIGURES = ("convergence.png",)

TEXT = """\
# Results

`python results/regenerate.py` runs the studies and writes this page and everything beside it.
[`pins.txt`](pins.txt) has the package versions, for Python {python}. Times are from one
thread of an {cpu}.

Each study's name links to its scores. `recbench check OUT results/STUDY` compares a run of yours
with them. Only the main tables are kept here, and `recbench run STUDY` writes them all.

| study | tables and figures |
|---|---|
{index}

`asv/` holds the races and other tracked figures of
[the benchmarks](../docs/results/performance.md#measuring-a-change).

## The Last.fm case study

徐安 and 徐靖宇 ran sSVD on Last.fm's log play counts with a random 80/20 split. They report a
test RMSE of {published}, and predictions for "2,000+ cold artists". Neither their split nor their
parameters are known to us, so the figures below are from our own split, seed 0.

That split leaves {cold_artists:,} artists with no training rating. They account for
{cold_rows:,} of the {test_rows:,} test rows. A user's tags on an artist give away that the user
played it, so we drop the tag rows of held-out pairs. The case study kept them, and the last two
columns do too.

{scores}

The user's mean alone is far better than the published figure, which is close to plain `mf`'s. What
sSVD gains should be read against `baseline`. The [five-seed
differences](lastfm-accuracy/tables/differences.md) have intervals, and include the peers.

### A cold artist

Of the test rows whose artist has tags and no training rating, this is the one with `ssvd`'s median
absolute error: user {cold_user} and {cold_name}.

{cold}

### User {user}'s top 20

The case study's user 0. The first list is that of
[`ssvd-implicit`](../docs/models/ssvd-ranking.md),
the sSVD for ranking, among the artists that the user has no training row for. The second is
`mf-implicit`'s. The third holds `ssvd`'s highest predicted play counts, as the case study's list
did. How often someone would play an artist says little about whether they would pick it at all, so
that model is a poor ranker. The [top-K table](lastfm-accuracy/tables/topk.md) compares all three.

{top}

{top_tags}

[The user's tags beside the friends'](lastfm/describe/user-tags.png), the
[values](lastfm/describe/values.png) and the [density](lastfm/describe/density.png) are from
`recbench describe lastfm --user {user}`.

### {artist}'s five nearest artists

The case study's artist 0, tagged {artist_tags}.
In brackets is the number of tags that each shares with it.

{neighbours}

## Data

Last.fm: the HetRec 2011 data set (Cantador, Brusilovsky and Kuflik, *2nd Workshop on Information
Heterogeneity and Fusion in Recommender Systems*, RecSys 2011), from [Last.fm](https://www.last.fm),
for non-commercial use. MovieLens 100K: GroupLens Research (Harper and Konstan, *The MovieLens
Datasets: History and Context*, ACM TiiS 5(4), 2015).

[The manual](../docs/reference/data-sets.md) credits the other data sets and their splits.
"""


def page(work, kept):
    results = recbench.load_results(work / "lastfm")
    ssvd, residual = (_model(work, "lastfm", name) for name in ("ssvd", "ssvd-residual"))
    predictions = results.table("ssvd-als-seed0", "predictions")
    cold = predictions[predictions["item_ratings"] == 0]
    example = _median_row(cold, ssvd)
    lists = {
        label: _model(work, "lastfm-accuracy", label, solver).recommend(USER, 20)
        for label, solver in (("ssvd-implicit", "svd"), ("mf-implicit", "als"))
    } | {"ssvd": ssvd.recommend(USER, 20)}
    nearest = {
        "by tag cosine": ssvd.similar(ARTIST, 5),
        "by `ssvd-residual`'s factors": residual.similar(ARTIST, 5, "factors"),
        "by `ssvd`'s factors": ssvd.similar(ARTIST, 5, "factors"),
    }
    tags = {f"tags of `{name}`'s list": found.tags for name, found in lists.items()}
    tags["tags of the user's own artists"] = lists["ssvd"].own_tags
    return TEXT.format(
        python=results.manifest.versions["python"].rpartition(".")[0],
        cpu=results.manifest.cpu,
        index=_index(kept),
        published=PUBLISHED_RMSE,
        cold_artists=cold["item"].nunique(),
        cold_rows=len(cold),
        test_rows=len(predictions),
        scores=_scores(work),
        cold_user=example["user"],
        cold_name=markdown(ssvd.similar(example["item"], 1).name),
        cold=_cold_table(results, example),
        user=USER,
        top=_table({"#": range(1, 21)} | {f"`{k}`": _names(v.items) for k, v in lists.items()}),
        top_tags=_table(
            {k: [f"{markdown(t)} ({n})" for t, n in v.to_numpy()[:6]] for k, v in tags.items()}
        ),
        artist=ARTIST,
        artist_tags=", ".join(map(markdown, nearest["by tag cosine"].tags[:6])),
        neighbours=_table({k: _with_shared_tags(v.items) for k, v in nearest.items()}),
    )


def _model(work, study, label, solver="als"):
    return recbench.load_model(work / study / "runs" / f"{label}-{solver}-seed0")


def _median_row(cold, model):
    tagged = cold[[bool(model.similar(item, 1).tags) for item in cold["item"]]]
    errors = (tagged["prediction"] - tagged["value"]).abs()
    return tagged.iloc[np.argsort(errors.to_numpy(), kind="stable")[len(tagged) // 2]]


def _cold_table(results, example):
    values = {"the truth": example["value"]}
    for run in ("ssvd-als", "ssvd-residual-als", "baseline", "user-mean", "mf-als"):
        rows = results.table(f"{run}-seed0", "predictions")
        values[f"`{run.removesuffix('-als')}`"] = rows["prediction"][example.name]
    return _table({
        "": list(values),
        "log plays": [f"{value:.2f}" for value in values.values()],
        "plays": [f"{np.exp(value):,.0f}" for value in values.values()],
    })  # fmt: skip


def _scores(work):
    columns = {}
    for study, suffix in (("lastfm", ""), ("lastfm-all-tags", ", all tag rows")):
        runs = recbench.load_results(work / study).frame()
        runs = runs[runs["solver"].isin(["", "als"])]
        columns["model"] = ["the case study's sSVD", *(f"`{label}`" for label in runs["label"])]
        for title, score in (("RMSE", "rmse"), ("cold artists", "rmse_cold_item")):
            published = str(PUBLISHED_RMSE) if suffix and score == "rmse" else ""
            columns[title + suffix] = [published, *runs[score].map("{:.3f}".format)]
    return _table(columns)


def _index(kept):
    lines = []
    for study in sorted(runs.parent for runs in kept.glob("*/runs.csv")):
        files = [study / "tables" / f"{name}.md" for name in TABLES]
        files += [study / "figures" / name for name in FIGURES]
        names = {file: file.stem + " (figure)" * (file.suffix == ".png") for file in files}
        links = [f"[{names[f]}]({f.relative_to(kept).as_posix()})" for f in files if f.exists()]
        lines.append(f"| [`{study.name}`]({study.name}/runs.csv) | {', '.join(links)} |")
    return "\n".join(lines)


def _names(items):
    return [markdown(name) for name in items["name"]]


def _with_shared_tags(items):
    shared = items["shared_tags"].map(len)
    return [f"{name} ({n})" for name, n in zip(_names(items), shared, strict=True)]


def _table(columns):
    frame = pd.DataFrame({title: pd.Series(list(cells)) for title, cells in columns.items()})
    rows = [list(frame), ["---"] * frame.shape[1], *frame.fillna("").astype(str).to_numpy()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)

"""The set-up paragraph, its references, and a whole report in ACM's two columns."""

import re
import shutil
import subprocess

import pytest

from recbench import registry
from recbench.report.build import write_report
from recbench.report.datasets import DatasetResults
from recbench.report.prose.bibliography import bibtex, keys_for
from recbench.report.prose.protocol import Protocol
from recbench.saved.output import Output
from recbench.saved.records import TuningRecord
from tests.report.test_text import needs, run

NO_PAPER = {
    *("global-mean", "user-mean", "item-mean", "popularity", "baseline", "precomputed"),
    *("smoother", "smooth-transitions", "synthetic", "toy"),
}


def paragraph(study, **keys):
    return Protocol([DatasetResults(study.save(**keys))])


@pytest.mark.parametrize("kind", ["models", "datasets"])
def test_every_built_in_model_and_data_set_that_has_a_paper_cites_it(kind):
    entries = getattr(registry, kind)
    names = {name for name in entries.names() if entries.is_built_in(name)} - NO_PAPER
    assert not [name for name in names if not keys_for(kind, name)]
    text = bibtex([key for name in names for key in keys_for(kind, name)])
    assert text.count("{") == text.count("}") and not re.search(r"(models|datasets) =", text)


def test_the_references_are_those_that_the_paragraph_cites(study):
    study.add("A & B", model="ease", hits=0.2).add("mine", hits=0.3)
    files = paragraph(study, data={"name": "ml-100k"}).files("t")
    latex = files["t/protocol.tex"].decode()
    assert r"A {\&} B~\cite{recbench:steck2019} and mine on MovieLens 100K~\cite{" in latex
    keys = re.findall(r"^@\w+\{(.*),", files["t/references.bib"].decode(), re.MULTILINE)
    assert keys == re.findall(r"\\cite\{(.*?)\}", latex)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({"binarize": True}, "counts as positive feedback, whatever its value"),
        ({"binarize": 0}, "of 0 or more are kept"),
        ({"k_core": {"users": 5}}, "at least 5 items and each item at least 1 user"),
        ({"zeros": "unrated"}, "zero counts as no rating"),
        ({"unrated": -1}, "-1 counts as no rating"),
        ({"duplicates": "sum"}, "repeats are summed"),
        ({"subsample": {"users": 20, "items": 30}}, "at most 20 users and 30 items"),
        ({"item_tags": False}, "leave out the item tags"),
        ({"values": {"buy": 5, "remove": False}}, "5 for “buy”, and “remove” is left out"),
    ],
)
def test_the_preparation_is_stated_in_words(study, data, words):
    study.add("a", hits=0.2)
    for text in (paragraph(study, data=data).text, paragraph(study, preparation=data).text):
        assert words in text and not re.search("[_=]", text)


def test_every_metric_is_defined_once(study):
    protocol = paragraph(study.add("a", hits=0.2), report={"metrics": ["rmse", "mae", "ndcg@10"]})
    assert protocol.text.count("clipped to the training range") == 1
    assert "NDCG@10 (binary gains" in protocol.text and "NDCG" not in protocol.other_metrics
    assert "Precision (hits divided by k)" in protocol.other_metrics


def test_a_data_set_goes_by_its_name_and_not_by_its_file(study):
    results = study.add("a").save(name="ratings.csv")
    results.manifest.study.pop("name")
    assert DatasetResults(results).title == "ratings"
    results.manifest.data.title = "Shop"
    assert DatasetResults(results).title == "Shop"


def has_acmart():
    return shutil.which("kpsewhich") and not subprocess.call(["kpsewhich", "acmart.cls"])


@needs("pdflatex", "bibtex", "pdftotext")
def test_a_report_fits_acms_two_columns_and_reads_as_english(study, tmp_path):
    if not has_acmart():
        pytest.skip("acmart is not installed")
    search = {"metric": "ndcg@10", "higher_is_better": True, "method": "a hold-out", "seconds": 1}
    tuned = TuningRecord(best={"item_weight": 2e-5}, on_edge=["item_weight"], trials=9, **search)
    study.cold_users = 5
    study.add("Popularity", noise=None, hits=0.1).add("EASE", hits=0.3, model="ease", tuning=tuned)
    study.add("Ours", hits=0.4, side_data=["item_tags"]).add("less", hits=0.3, ablation_of="Ours")
    study.save(
        "Popularity",
        data={"name": "ml-100k", "binarize": 4, "k_core": {"users": 5}},
        implicit=True,
        published=[{"label": "EASE", "source": "Doe et al., 2020", "scores": {"ndcg@10": 0.31}}],
        report={"highlight": "Ours"},
    )
    with Output(study.path) as output:
        write_report(output)
    tables = "\n".join(path.read_text("utf-8") for path in sorted(study.path.glob("tables/*.tex")))
    # Each note tells the log how many lines it took.
    tables, notes = re.subn(
        r"(size .*\\par)\}\n", r"\1\\message{^^Jlines \\the\\prevgraf}}\n", tables
    )
    figures = (rf"\noindent\includegraphics{{{p}}}\par" for p in study.path.glob("figures/*.pdf"))
    shutil.copy(study.path / "tables/references.bib", tmp_path)
    (tmp_path / "paper.tex").write_text(
        r"\documentclass[sigconf,nonacm,balance=false]{acmart}"
        # ACM's fonts come in a very large package. Times is about as wide.
        r"\IfFileExists{libertine.sty}{}{\usepackage{times}}"
        rf"\begin{{document}}\title{{T}}\maketitle {tables} {''.join(figures)}"
        r"\bibliographystyle{ACM-Reference-Format}\bibliography{references}\end{document}",
        "utf-8",
    )
    log = run("pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper", cwd=tmp_path)
    assert "didn't find" not in run("bibtex", "paper", cwd=tmp_path)
    assert "Overfull" not in log and "too large" not in log
    lines = [int(count) for count in re.findall(r"(?m)^lines (\d+)", log)]
    assert len(lines) == notes >= 5 and set(lines) <= {1, 2}
    text = run("pdftotext", "paper.pdf", "-", cwd=tmp_path)
    assert "Improvement" in text and not re.findall(r"\w+_\w+|binarize|ml-100k|\.csv", text)

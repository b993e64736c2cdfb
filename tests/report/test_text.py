"""Users' text stays text in every output."""

import io
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.cells import cell_len
from rich.console import Console

from recbench.common.text import plain, undefuse
from recbench.report.build import joint_tables
from recbench.report.datasets import DatasetResults
from recbench.report.escape import latex_preamble, latex_text
from recbench.report.formats import to_markdown
from recbench.report.latex import label_prefix, to_latex
from recbench.report.table import Table, text_column
from recbench.report.terminal import print_results
from recbench.saved.results import load_results


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.addresses = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    skip = pytest.mark.skipif(bool(missing), reason=f"not installed: {missing}")
    return lambda test: pytest.mark.slow(skip(test))


def run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, timeout=120, check=False)
    output = done.stdout.decode(errors="replace")
    assert done.returncode == 0, output[-2000:]
    return output


def typeset(engine, preamble, body, folder, options=""):
    """The log, and the page's text without spaces."""
    (folder / "paper.tex").write_text(
        rf"\documentclass[{options}]{{article}}\usepackage{{booktabs,graphicx}}{preamble}"
        f"\n\\begin{{document}}\n{body}\n\\end{{document}}\n",
        "utf-8",
    )
    run(engine, "-interaction=nonstopmode", "-halt-on-error", "paper.tex", cwd=folder)
    text = run("pdftotext", "-layout", "paper.pdf", "-", cwd=folder)
    return (folder / "paper.log").read_text("utf-8", "replace"), text.replace(" ", "")


def printed(results, width=80):
    console = Console(file=io.StringIO(), width=width)
    print_results(results, console)
    return console.file.getvalue()


@given(st.text("a1 &_%$|<>[]()*`\\~#!:/@=;-日", min_size=1).map(str.strip).filter(bool))
def test_markdown_renders_any_label_as_itself(label):
    table = Table("t", "T", "", [text_column("a", "A", [label]), text_column("b", "B", ["end"])])
    page = Page(MarkdownIt().enable(["table", "strikethrough"]).render(to_markdown(table)))
    assert [text for text in page.texts if text != "\n"] == ["A", "B", label, "end", "T."]


def test_csv_defuses_formulas_and_keeps_numbers(reported, awkward_labels):
    table = pd.read_csv(reported / "tables/differences.csv")
    assert "'=1+1" in set(table["label"])
    assert set(awkward_labels[:-1]) <= set(table["label"].map(undefuse))
    assert table["difference"].dtype == float
    assert table["difference"].min() < 0


def test_html_is_self_contained_and_inert(reported, awkward_labels):
    page = Page((reported / "report.html").read_text("utf-8"))
    assert not page.tags & {"script", "link", "i"}
    assert set(map(plain, awkward_labels)) <= set(page.texts)
    assert "recbench run study.toml --out out" in page.texts
    images = [address for address in page.addresses if not address.startswith("#")]
    assert len(images) == len(list((reported / "figures").glob("*.png")))
    assert all(address.startswith("data:image/png;base64,") for address in images)


@needs("chromium", "pdftotext", "pdfimages")
def test_a_browser_shows_the_labels_and_every_figure(reported, tmp_path):
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " no-sandbox"
    pdf = tmp_path / "page.pdf"
    run(
        "chromium",
        *(f"--{flag}" for flag in flags.split()),
        f"--user-data-dir={tmp_path / 'profile'}",
        f"--print-to-pdf={pdf}",
        (reported / "report.html").as_uri(),
    )
    assert "<script>alert(1)</script>" in run("pdftotext", pdf, "-")
    widths = [line.split()[3] for line in run("pdfimages", "-list", pdf).splitlines()[2:]]
    assert widths.count("834") >= len(list((reported / "figures").glob("*.png")))


def test_the_terminal_fits_80_columns_and_ignores_markup(reported):
    text = printed(load_results(reported))
    assert max(map(cell_len, text.splitlines())) <= 80
    assert "…" not in text  # labels wrap, and nothing is cut
    text = printed(load_results(reported), width=120)
    for part in ("[bold]x|y[/bold]", "[/red] <b>", "日本語", "time-limit (30s)", "diverged"):
        assert part in text
    assert re.search(r"3\.0 +30\.0", text)  # reused preparation is not shown as free
    assert "3 of 9 blocks stored" in text
    assert "myfm: skipped" in text
    assert "\x1b" not in text


def test_the_terminal_shows_no_times_from_different_machines(study):
    assert "Fit s" in printed(study.add("a").save())
    text = printed(study.add("b", threads=4).save())
    assert "Fit s" not in text
    assert "different machines" in text


@needs("pdflatex", "pdftotext")
def test_latin_and_greek_labels_need_only_pdflatex(study, tmp_path):
    labels = ["[a] & 5% $x$ #1", "*b|c <d> {e}", '\\input{x} ~^_ "q" λ=é σ₁ ≥ 1']
    for number, label in enumerate(labels):
        study.add(label, "als", noise=1 + number, hits=0.3, trace=([0, 1], [2, 1]))
    tables = study.tables(reference=labels[1], name=labels[0])
    body = "\n".join(to_latex(table, "tab") for table in tables.values())
    log, text = typeset("pdflatex", "", body, tmp_path)
    assert "Overfull" not in log
    for part in ("[a]&5%$x$#1", "*b|c<d>{e}", "\\input{x}", "λ="):
        assert part in text


@needs("xelatex", "pdftotext", "fc-list")
def test_every_table_compiles_with_japanese(reported, tmp_path):
    if not run("fc-list", "Noto Sans CJK JP"):
        pytest.skip("Noto Sans CJK JP is not installed")
    body = "\n".join(path.read_text("utf-8") for path in sorted(reported.glob("tables/*.tex")))
    log, text = typeset("xelatex", r"\usepackage{fontspec}", body, tmp_path)
    for problem in ("Missing character", "Overfull", "Float too large"):
        assert problem not in log
    for part in ("日本語のモデル", "[bold]x|y[/bold]", "<script>alert(1)</script>", "a&b_c5%$x"):
        assert part in text


@needs("pdflatex", "pdftotext")
@pytest.mark.parametrize("packages", ["", r"\usepackage{amssymb}"])
def test_a_character_compiles_with_what_its_file_asks_for(packages, tmp_path):
    codes = [latex_text(chr(number)) for number in range(0x20, 0x2E80)]
    usable = [code for code in codes if "non-Latin" not in str(latex_preamble(code))]
    chosen = [code for code in usable if ("amssymb" in str(latex_preamble(code))) == bool(packages)]
    assert len(chosen) > 150
    body = "\n".join(chosen)
    typeset("pdflatex", packages, "\n".join([*latex_preamble(body), body]), tmp_path)


@needs("pdflatex", "xelatex", "pdftotext")
@pytest.mark.parametrize("engine", ["pdflatex", "xelatex"])
def test_vietnamese_and_quotes_need_no_package(engine, tmp_path):
    label = "Mô hình gợi ý Đặng Nguyễn ửỉ"
    table = Table("t", label, label, [text_column("a", "A", [label, "say \"q\" ('r') it's"])])
    log, text = typeset(engine, "", to_latex(table, "tab"), tmp_path)
    assert "Missing character" not in log
    assert "say“q”(‘r’)it’s" in text
    assert engine == "pdflatex" or label.replace(" ", "") in text


@needs("pdflatex", "pdftotext")
def test_joint_tables_fit_two_columns_and_only_a_label_that_opts_in_is_latex(study, tmp_path):
    study.add(r"$\alpha$", hits=0.2).add("ours", hits=0.3).add("less", hits=0.2, ablation_of="ours")
    results = study.save(
        report={"highlight": "ours", "metrics": ["precision@10", "ndcg@10"]},
        runs=[{"label": "ours", "latex": r"\textbf{X}$^{+}$"}],
    )
    parts = [DatasetResults(results, name) for name in ("A & B", "b_2", "c")]
    tables = joint_tables(parts)
    body = "\n".join(to_latex(table, "tab", parts[0].latex_labels) for table in tables)
    log, text = typeset("pdflatex", "", body, tmp_path, "twocolumn")
    assert "Overfull" not in log
    assert body.count(r"\begin{tabular}") == len(tables) == 4
    for part in ("A&B", r"$\alpha$", "X+", "Improvement"):
        assert part in text
    assert "ours" not in text
    assert "textbf" not in to_markdown(tables[0])


def test_labels_differ_between_studies(reported):
    assert label_prefix("my study") == "tab:my-study"
    studies = [("study", {"k": 1}), ("study", {"k": 2}), ("研究",), ("実験",), ("a}%",), ("a",)]
    prefixes = {label_prefix(*study) for study in studies}
    assert len(prefixes) == len(studies)
    assert all(re.fullmatch(r"tab:[a-z0-9-]+", prefix) for prefix in prefixes)
    prefix = label_prefix(load_results(reported).manifest.name)
    assert f"\\label{{{prefix}:topk}}" in (reported / "tables/topk.tex").read_text("utf-8")


@needs("pdflatex", "pdftotext")
def test_a_wide_table_is_set_in_parts_and_hardly_shrinks(study, tmp_path):
    study.cold_users = 5
    study.add("a long label here", "vectorized", hits=0.3).add("other", "als", hits=0.2)
    latex = to_latex(study.tables(reference="other")["topk"], "tab")
    spy = r"\renewcommand{\resizebox}[3]{\sbox0{#3}\typeout{width \the\wd0}\usebox0}"
    log, _ = typeset("pdflatex", spy, latex, tmp_path)
    widths = [float(width) for width in re.findall(r"^width ([\d.]+)pt", log, re.MULTILINE)]
    assert len(widths) >= 3
    assert 506 / max(widths) > 0.75  # ACM's line; its letters are smaller than these
    assert "Float too large" not in log


def test_the_terminal_shows_cold_users_given_lists_and_published_figures(study):
    study.cold_users, study.unranked_users = 5, 3
    study.add("ours", hits=0.3).add("tool", hits=0.8, ranking="sampled")
    published = [{"label": "theirs", "source": "[b]Doe[/b]", "scores": {"ndcg@10": 0.1765}}]
    text = " ".join(printed(study.save(published=published)).split())
    for part in ("NDCG@10, warm", "40 of 43 test users", "tool§", "look sampled"):
        assert part in text
    assert "theirs 0.1765A" in text
    assert "(A: [b]Doe[/b])" in text


def test_a_long_table_continues_in_another_float():
    names = [f"row{number}x" for number in range(80)]
    latex = to_latex(Table("t", "T", "", [text_column("a", "A", names)]), "tab")
    assert latex.count(r"\begin{table}") == 2
    assert all(latex.count(name) == 1 for name in names)


@needs("pdftotext")
def test_figures_hold_labels_as_text(reported, awkward_labels):
    text = run("pdftotext", reported / "figures/error-by-item-ratings.pdf", "-").replace(" ", "")
    for label in awkward_labels:
        assert plain(label).replace(" ", "") in text

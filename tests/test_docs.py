"""Runs the manual's examples: each page's blocks in order, in an empty folder."""

import re
import shutil
from pathlib import Path

import pytest

from tests.examples import commands, run_page

ROOT = Path(__file__).parent.parent
PAGES = sorted((ROOT / "docs").rglob("*.md"))


def name(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=name)
def test_examples_run(page, tmp_path):
    compiles = any("pdflatex" in command for command in commands(page))
    if compiles and not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    run_page(page, tmp_path)
    if compiles:
        assert not re.search("undefined|Overfull", (tmp_path / "paper.log").read_text("latin-1"))


@pytest.mark.xfail(reason="the pages are moving to their new folders", strict=False)
@pytest.mark.parametrize("page", [ROOT / "README.md", ROOT / "results/README.md", *PAGES], ids=name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
    ):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]

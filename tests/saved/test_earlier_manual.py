"""A program that follows the manual of release 0.2.0 keeps working.

manual-0.2.0/ holds the examples of that manual, page by page. Never edit them.
"""

import shutil
from pathlib import Path

import pytest

from tests.examples import commands, run_page

PAGES = sorted((Path(__file__).parent / "manual-0.2.0").glob("*.md"))


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_its_examples_run(page, tmp_path):
    assert commands(page)
    if any("pdflatex" in command for command in commands(page)) and not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    run_page(page, tmp_path)

"""Runs the manual's examples: each page's blocks in order, in an empty folder."""

import re
import shutil
from pathlib import Path

import pytest

from recbench import registry
from tests.examples import commands, run_page

ROOT = Path(__file__).parent.parent
PAGES = sorted((ROOT / "docs").glob("*.md"))


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    compiles = any("pdflatex" in command for command in commands(page))
    if compiles and not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    run_page(page, tmp_path)
    if compiles:
        assert not re.search("undefined|Overfull", (tmp_path / "paper.log").read_text("latin-1"))


@pytest.mark.parametrize("page", [ROOT / "README.md", ROOT / "results/README.md", *PAGES])
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
    ):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


BUILT_IN = [
    (kind, name)
    for kind in (registry.models, registry.solvers, registry.splits)
    for name in kind.names()
    if kind.is_built_in(name)
]


def names(text, word):
    """Whether the text has the word as code, alone or with a value."""
    return re.search(rf'[`"]{re.escape(word)}([`"]| = )', text) is not None


@pytest.mark.parametrize(("kind", "name"), BUILT_IN, ids=[name for _, name in BUILT_IN])
def test_each_parameter_is_on_a_page_that_names_its_owner(kind, name):
    texts = [text for page in PAGES if names(text := page.read_text("utf-8"), name)]
    assert texts
    fields = kind.get(name).model_fields
    assert not [word for word in fields if not any(names(text, word) for text in texts)]


def stated_defaults():
    """From each table of defaults in a section whose heading names one model."""
    for page in PAGES:
        for section in re.split(r"^(?=## )", page.read_text("utf-8"), flags=re.MULTILINE):
            words = re.findall(r"[\w-]+", section.partition("\n")[0].lower())
            models = [word for word in words if registry.models.is_built_in(word)]
            tables = re.findall(
                r"^\| parameter \| default \|.*\n(?:\|.*\n)+", section, re.MULTILINE
            )
            for table in tables if len(models) == 1 else ():
                for word, number in re.findall(
                    r"^\| `(\w+)` \| (-?[\d.]+) \|", table, re.MULTILINE
                ):
                    yield models[0], word, float(number)


def test_the_stated_defaults_are_the_declared_ones():
    pairs = [
        ((name, word, number), (name, word, default))
        for name, word, number in stated_defaults()
        if (default := registry.models.get(name).model_fields[word].default) is not None
    ]  # None leaves the value to the data
    assert len(pairs) > 15
    assert [stated for stated, _ in pairs] == [declared for _, declared in pairs]

"""The manual: its examples run, its links lead somewhere, and its site has the whole reference."""

import re
import shutil
import subprocess
import sys
from html import unescape
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
import typer

import recbench
from recbench import registry
from recbench.cli import app
from recbench.common.field_help import describe_fields
from recbench.common.parameters import nested_tables
from recbench.study.file.joint import DatasetSpec
from recbench.study.file.shipped_studies import shipped_studies
from recbench.study.file.spec import Range, StudySpec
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
    if "import torch" in page.read_text("utf-8"):
        pytest.importorskip("torch")
    run_page(page, tmp_path)
    if compiles:
        assert not re.search("undefined|Overfull", (tmp_path / "paper.log").read_text("latin-1"))


@pytest.mark.parametrize("page", [*ROOT.glob("*.md"), ROOT / "results/README.md", *PAGES], ids=name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
    ):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def built_in(kind):
    return {name: kind.get(name) for name in kind.names() if kind.is_built_in(name)}


def study_tables():
    tables = {StudySpec, DatasetSpec, Range}
    owners = [*tables, *built_in(registry.splits).values()]
    for owner in owners:
        for field in owner.model_fields.values():
            new = set(nested_tables(field.annotation)) - tables
            tables |= new
            owners += new
    return tables


def test_every_parameter_and_key_has_a_docstring():
    kinds = registry.models, registry.solvers, registry.splits
    owners = {*study_tables(), *(cls for kind in kinds for cls in built_in(kind).values())}
    assert len(owners) > 50
    assert not sorted(
        f"{owner.__name__}.{field.name}"
        for owner in owners
        for field in describe_fields(owner)
        if not field.description
    )


def test_the_source_names_only_pages_that_exist():
    files = [path for suffix in ("py", "toml") for path in ROOT.glob(f"recbench/**/*.{suffix}")]
    named = {
        page for path in files for page in re.findall(r"docs/\S+?\.md", path.read_text("utf-8"))
    }
    assert named
    assert not [page for page in named if not (ROOT / page).is_file()]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Built with warnings as errors, by a Python that cannot import PyTorch."""
    pytest.importorskip("sphinx")
    folder = tmp_path_factory.mktemp("site")
    build = "import sys; sys.modules['torch'] = None; import sphinx.__main__"
    command = [sys.executable, "-c", build, "-W", "-q", "-c", "docs", ".", folder]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder


def entries(site, page):
    """Under each heading of a page of the reference, the first words of the terms it defines."""
    html = (site / f"docs/reference/{page}.html").read_text("utf-8")

    def words(markup):
        return unescape(re.sub(r"<a .*?</a>|<.*?>", "", markup))

    return {
        words(heading): {words(term).split()[0] for term in re.findall(r"<dt>(.*?)</dt>", body)}
        for heading, body in re.findall(r"(?s)<h[23]>(.*?)</h[23]>(.*?)(?=<h[23]>|\Z)", html)
    }


def commands_under(name, command):
    yield name, command
    for word, inner in getattr(command, "commands", {}).items():
        yield from commands_under(f"{name} {word}", inner)


@pytest.mark.slow
def test_the_site_has_the_whole_reference_and_no_dead_link(site):
    for page in ("models", "solvers", "splits", "metrics", "data-sets"):
        found = entries(site, page)
        for key, entry in built_in(getattr(registry, page.replace("-", ""))).items():
            assert found[key] == set(getattr(entry, "model_fields", ())), key
    assert entries(site, "data-sets")["Shipped studies"] == set(shipped_studies())

    found = entries(site, "study-file")
    for table in study_tables():
        keys = set(table.model_fields)
        assert any(keys in (own, own | found["Any file"]) for own in found.values()), table

    found = entries(site, "commands")
    for key, command in commands_under("recbench", typer.main.get_command(app)):
        assert len(found[key]) == len(command.params), key
        assert all(parameter.help for parameter in command.params), key

    html = {page: page.read_text("utf-8") for page in site.rglob("*.html")}
    ids = {page: set(re.findall(r' id="(.+?)"', text)) for page, text in html.items()}
    for key in recbench.__all__:
        assert {f"recbench.{key}", f"module-recbench.{key}"} & ids[
            site / "docs/reference/python.html"
        ]

    for page, text in html.items():
        for link in map(urlsplit, set(re.findall(r' (?:href|src)="(.+?)"', text))):
            target = (page.parent / unquote(link.path)).resolve() if link.path else page
            assert link.scheme or target.is_file(), (page, link)
            assert link.scheme or not link.fragment or link.fragment in ids[target], (page, link)

"""Run the shipped studies and rewrite this folder from them.

    python results/regenerate.py [STUDY ...] [--data DIR] [--work DIR] [--no-run]

All of them take under four hours. The page needs the Last.fm studies in the work folder.
The full outputs stay in the work folder, so an interrupted run resumes. Only what `recbench check`
compares, the main tables and the files that a page links to are kept here. The data sets' terms do
not allow their rows.
"""

import argparse
import re
import shutil
import subprocess
import sys
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

from case_study import FIGURES, TABLES, page
from packaging.requirements import Requirement

import recbench
from recbench.study.file.shipped_studies import shipped_studies

HERE = Path(__file__).resolve().parent
STUDIES = [name for name in shipped_studies() if name not in ("demo", "toy")]
MEMORY = {  # the others get 2G
    **dict.fromkeys(("lastfm", "lastfm-small", "lastfm-all-tags"), "1G"),
    **dict.fromkeys(("gowalla-tuned", "yelp2018-tuned"), "3G"),
}
INDEXES = ("runs.csv", "manifest.json", "datasets.json")
FOR_A_PAPER = ("main.tex", "protocol.tex", "references.bib")  # of a joint study


def run_study(study, work, data):
    options = ["--memory", MEMORY.get(study, "2G"), "--out", work / study]
    options += ["--workers", "1", "--cache", work / "cache", *(["--data", data] if data else [])]
    subprocess.run([sys.executable, "-m", "recbench", "run", study, *options], check=True)


def copy(study, work):
    """A study of several data sets has these in each one's folder too."""
    shutil.rmtree(HERE / study, ignore_errors=True)
    for runs in (work / study / "runs.csv", *(work / study).glob("*/runs.csv")):
        source = runs.parent
        for file in (*source.glob("*.*"), *source.glob("tables/*"), *source.glob("figures/*")):
            if file.is_file() and (file.parent != source or file.name in INDEXES):
                (kept := HERE / file.relative_to(work)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, kept)


def prune():
    """Of all the studies here, also those that were not run again."""
    pages = [*HERE.parent.glob("*.md"), *HERE.parent.glob("docs/**/*.md"), HERE / "README.md"]
    linked = {
        (page.parent / target).resolve()
        for page in pages
        for target in re.findall(r"\]\(([^)#]+)", page.read_text(encoding="utf-8"))
    }
    for study in (HERE / name for name in STUDIES if (HERE / name).is_dir()):
        names = [*(f"{name}.md" for name in TABLES), *FIGURES]
        names += FOR_A_PAPER * (study / "datasets.json").exists()
        for path in sorted(study.rglob("*"), reverse=True):  # a folder comes after its files
            is_wanted = path.name in INDEXES or (path.name in names and path.parents[1] == study)
            if path.is_file() and not (is_wanted or path in linked):
                path.unlink()
            elif path.is_dir() and not any(path.iterdir()):
                path.rmdir()


def write_pages(work, data):
    for name, content in recbench.describe("lastfm", user="2", data=data).files():
        (HERE / "lastfm" / name).parent.mkdir(parents=True, exist_ok=True)
        (HERE / "lastfm" / name).write_bytes(content)
    (HERE / "README.md").write_text(page(work, HERE), encoding="utf-8")
    pins = sorted(installed_versions("recbench", {"peers"}, {}).items())
    (HERE / "pins.txt").write_text("".join(f"{n}=={v}\n" for n, v in pins if n != "recbench"))


def installed_versions(name, extras, found):
    """Of a package and all that it needs."""
    try:
        package = distribution(name)
    except PackageNotFoundError:
        return found
    found[package.name.lower()] = package.version
    for needed in map(Requirement, package.requires or []):
        applies = any(
            not needed.marker or needed.marker.evaluate({"extra": e}) for e in {"", *extras}
        )
        if applies and (needed.extras or needed.name.lower() not in found):
            installed_versions(needed.name, needed.extras, found)
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("studies", nargs="*", default=STUDIES)
    parser.add_argument("--data", help="as for `recbench run`")
    parser.add_argument("--work", type=Path, default=HERE.parent / "out" / "results")
    parser.add_argument("--no-run", action="store_true", help="take the work folder as it is")
    arguments = parser.parse_args()
    for name in arguments.studies:
        if not arguments.no_run:
            run_study(name, arguments.work, arguments.data)
        if (arguments.work / name / "runs.csv").exists():
            copy(name, arguments.work)
    write_pages(arguments.work, arguments.data)
    prune()

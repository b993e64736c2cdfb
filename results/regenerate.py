"""Run the shipped studies and rewrite this folder from them.

    python results/regenerate.py [STUDY ...] [--data DIR] [--work DIR]

All of them take some hours. The page needs the Last.fm studies in the work folder.
The full outputs stay in the work folder, so an interrupted run resumes. Only tables, figures,
runs.csv and manifests are copied here: the data sets' terms do not allow their rows.
"""

import argparse
import shutil
import subprocess
import sys
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

from case_study import page
from packaging.requirements import Requirement

import recbench
from recbench.study.file.shipped_studies import shipped_studies

HERE = Path(__file__).resolve().parent
STUDIES = [name for name in shipped_studies() if name not in ("demo", "toy")]
IN_1G = ("lastfm", "lastfm-small", "lastfm-all-tags")  # the others get 2G


def run_study(study, work, data):
    options = ["--memory", "1G" if study in IN_1G else "2G", "--out", work / study]
    options += ["--cache", work / "cache", *(["--data", data] if data else [])]
    subprocess.run([sys.executable, "-m", "recbench", "run", study, *options], check=True)


def keep(study, work):
    """A study of several data sets has these in each one's folder too."""
    shutil.rmtree(HERE / study, ignore_errors=True)
    for runs in (work / study / "runs.csv", *(work / study).glob("*/runs.csv")):
        source, kept = runs.parent, HERE / runs.parent.relative_to(work)
        for folder in ("tables", "figures"):
            if (source / folder).exists():
                shutil.copytree(source / folder, kept / folder)
        for file in ("runs.csv", "manifest.json", "datasets.json"):
            if (source / file).exists():
                shutil.copyfile(source / file, kept / file)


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
    arguments = parser.parse_args()
    for name in arguments.studies:
        run_study(name, arguments.work, arguments.data)
        keep(name, arguments.work)
    write_pages(arguments.work, arguments.data)

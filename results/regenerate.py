"""Run the shipped studies and rewrite this folder from them.

    python results/regenerate.py [--data DIR] [--work DIR]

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

HERE = Path(__file__).resolve().parent
MEMORY = {
    "lastfm": "1G",
    "lastfm-small": "1G",
    "lastfm-all-tags": "1G",
    "lastfm-accuracy": "2G",
    "ml-100k": "2G",
}


def run_studies(work, data):
    for study, memory in MEMORY.items():
        options = ["--memory", memory, "--out", work / study, "--cache", work / "cache"]
        options += ["--data", data] if data else []
        subprocess.run([sys.executable, "-m", "recbench", "run", study, *options], check=True)


def publish(work, data):
    for study in MEMORY:
        for folder in ("tables", "figures"):
            shutil.rmtree(HERE / study / folder, ignore_errors=True)
            shutil.copytree(work / study / folder, HERE / study / folder)
        for file in ("runs.csv", "manifest.json"):
            shutil.copyfile(work / study / file, HERE / study / file)
    for name, content in recbench.describe("lastfm", user="2", data=data).files():
        (HERE / "lastfm" / name).parent.mkdir(parents=True, exist_ok=True)
        (HERE / "lastfm" / name).write_bytes(content)
    (HERE / "README.md").write_text(page(work), encoding="utf-8")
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
    parser.add_argument("--data", help="as for `recbench run`")
    parser.add_argument("--work", type=Path, default=HERE.parent / "out" / "results")
    arguments = parser.parse_args()
    run_studies(arguments.work, arguments.data)
    publish(arguments.work, arguments.data)

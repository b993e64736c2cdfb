"""Whole commands, as a user waits for them.

python -m benchmarks.quick.commands OTHER              beside another checkout, taking turns
python -m benchmarks.quick.commands OTHER --only list  just this row; may be repeated

Each row is run once untimed, which compiles the bytecode and the kernels. Then the fastest of
--repeats counts. CPU time covers child processes too. The data is Last.fm, Gowalla and
MovieLens 100K, under RECBENCH_DATA.
"""

import argparse
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import recbench

from ..cases import REAL
from ..processes import Cost, run_module
from ..tracked import _Figures, measured

FILES = {
    "study.toml": 'data = { name = "lastfm" }\nruns = [{ model = "ssvd" }]\n',
    "rp3beta.toml": """
data = { name = "gowalla" }
evaluate = { k = [20] }
runs = [{ model = "rp3beta", params = { neighbors = 777, alpha = 0.5664, beta = 0.0011 } }]
""",
    "five_rows.py": """
import pandas as pd
import recbench

ratings = pd.DataFrame({"user": [*"aabbc"], "item": [*"xyxzy"], "rating": [5, 3, 4, 2, 1]})
recbench.fit("ease", ratings)
""",
}
RUN = ("recbench", "run", "study.toml", "--out", "out")


@dataclass(frozen=True)
class Command:
    title: str
    arguments: tuple[str, ...]  # of `python -m`
    removes: tuple[str, ...] = ()  # before each turn
    needs_run: bool = False


COMMANDS = {
    "run": Command("`run`, one sSVD fit on Last.fm, empty cache", RUN, ("out", "cache")),
    "again": Command("the same again, nothing changed", RUN, needs_run=True),
    "report": Command(
        "`report`, with its figures removed",
        ("recbench", "report", "out"),
        ("out/figures",),
        needs_run=True,
    ),
    "recommend": Command(
        "`recommend` for one user",
        ("recbench", "recommend", "out/runs/ssvd-als-seed0", "--user", "2"),
        needs_run=True,
    ),
    "list": Command("`list`", ("recbench", "list")),
    "bare": Command(
        "`run` on a bare file of 100,000 ratings",
        ("recbench", "run", "ratings.tsv", "--out", "bare"),
        ("bare", "cache"),
    ),
    "rp3beta": Command(
        "`run`, `rp3beta` on Gowalla with the published parameters",
        ("recbench", "run", "rp3beta.toml", "--out", "rp3beta"),
        ("rp3beta", "cache"),
    ),
    "fit": Command("`recbench.fit` on five rows, from a cold start", ("five_rows",), ("cache",)),
}


class Checkout:
    """A copy of recbench, with a working folder and a cache of its own."""

    def __init__(self, root, folder, data):
        self.root, self.folder, self.data = root, folder, data
        folder.mkdir()
        for name, text in FILES.items():
            (folder / name).write_text(text)
        shutil.copy(data / "ml-100k/u.data", folder / "ratings.tsv")

    def time(self, command):
        if command.needs_run and not (self.folder / "out").exists():
            self.time(COMMANDS["run"])
        for name in command.removes:
            if (self.folder / name).exists():
                shutil.rmtree(self.folder / name)
        settings = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"} | {
            "PYTHONPATH": str(self.root),
            "RECBENCH_CACHE": str(self.folder / "cache"),
            "RECBENCH_DATA": str(self.data),
        }
        return run_module(command.arguments, self.folder, settings)

    def accuracy(self):
        """Of the bare file's models, which a faster run must not lose."""
        runs = pd.read_csv(self.folder / "bare/runs.csv")
        return runs.groupby("label", sort=False)[["rmse", "ndcg@10"]].mean()


def fastest(checkouts, command, repeats):
    """The least of each cost, for each checkout."""
    _, *turns = [[checkout.time(command) for checkout in checkouts] for _ in range(1 + repeats)]
    return [Cost(*map(min, zip(*own, strict=True))) for own in zip(*turns, strict=True)]


def figures():
    """Of the recbench that is installed."""
    if not REAL:
        raise NotImplementedError("it needs the real data")
    root, data, found = Path(recbench.__file__).parents[1], Path(os.environ["RECBENCH_DATA"]), {}
    with TemporaryDirectory() as scratch:
        checkout = Checkout(root, Path(scratch, "work"), data.resolve())
        for name, command in COMMANDS.items():
            [cost] = fastest([checkout], command, 1)
            found |= {f"{name} seconds": cost.seconds, f"{name} peak MiB": cost.peak_mib}
    return found


class Commands(_Figures):
    params = ([f"{name} {what}" for name in COMMANDS for what in ("seconds", "peak MiB")],)
    setup_cache = measured(figures)


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description="Time whole commands.")
    parser.add_argument("other", nargs="?", type=Path, help="another checkout's root")
    parser.add_argument("--only", action="append", choices=COMMANDS)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if not os.environ.get("RECBENCH_DATA"):
        parser.error("set RECBENCH_DATA to the folder that holds Last.fm, Gowalla and MovieLens")
    if options.other and not (options.other / "recbench/__main__.py").is_file():
        parser.error(f"{options.other} is no checkout of recbench")
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")
    roots = {"this": Path(__file__).parents[2], "other": options.other}
    roots = {name: root.resolve() for name, root in roots.items() if root}
    data, names = Path(os.environ["RECBENCH_DATA"]).resolve(), options.only or list(COMMANDS)

    headings = ["work", *(f"{name}: wall (CPU)" for name in roots)]
    headings += ["other / this"] * (len(roots) == 2)
    print_row(*headings)
    print_row(*["---"] * len(headings))
    with TemporaryDirectory() as scratch:
        checkouts = [Checkout(root, Path(scratch) / name, data) for name, root in roots.items()]
        for name in names:
            times = fastest(checkouts, COMMANDS[name], options.repeats)
            cells = [f"{wall:.2f} s ({cpu:.2f} s)" for wall, cpu, _ in times]
            if len(times) == 2:
                wall, cpu, _ = (other / this for this, other in zip(*times, strict=True))
                cells.append(f"{wall:.1f}× ({cpu:.1f}×)")
            print_row(COMMANDS[name].title, *cells)
        if "bare" in names:
            scores = pd.concat([checkout.accuracy() for checkout in checkouts], axis=1, keys=roots)
            print(f"\n{scores.round(4).to_string()}")


if __name__ == "__main__":
    main()

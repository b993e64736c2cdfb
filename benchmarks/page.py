"""Writes docs/results/performance.md from `page.md` and the asv run that is kept in results/asv.

python -m benchmarks.page         from the kept run
python -m benchmarks.page FILE    keep this results file in its place first

`{Slim: peer seconds}` in `page.md` stands for that figure of the asv class `Slim`. A figure's name
says how it is printed.
"""

import ast
import json
import math
import re
import shutil
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
TEMPLATE, PAGE = Path(__file__).with_name("page.md"), ROOT / "docs/results/performance.md"
KEPT = ROOT / "results/asv"
PLACE = re.compile(r"\{(\w+): ([^{}]+)\}")


def _two_digits(value):
    return f"{value:,.0f}" if value >= 9.95 else f"{value:#.2g}"


def _time(seconds):
    return f"{_two_digits(seconds * 1000)} ms" if seconds < 0.1 else f"{_two_digits(seconds)} s"


_STYLES = {
    "seconds": _time,
    "speed-up": lambda ratio: f"{_two_digits(ratio)}×",
    "share": "{:.2%}".format,
    "NDCG": "{:.3f}".format,
    "RMSE": "{:.4f}".format,
    "MiB": "{:,.0f} MiB".format,
    "MB": "{:,.0f} MB".format,
    "GB": "{:.2f} GB".format,
    "non-zeros": lambda count: f"{count / 1e6:,.0f} million",
}


def figures_of(path):
    """Each figure of an asv results file, by its class and its name."""
    run, figures = json.loads(path.read_text()), {}
    for benchmark, (values, params, *_) in run["results"].items():
        *_, group, method = benchmark.split(".")
        if method == "track_figure" and values:
            for name, value in zip(params[0], values, strict=True):
                figures[group, ast.literal_eval(name)] = value
    return figures


def filled(template, figures):
    def printed(place):
        value = figures.get(place.groups())
        if value is None or not math.isfinite(value):
            raise ValueError(f"the run has no value for {place[0]}")
        return next(style for word, style in _STYLES.items() if word in place[2])(value)

    return PLACE.sub(printed, template)


def page(path=None):
    [run] = [path] if path else KEPT.glob("*/*-*.json")
    return filled(TEMPLATE.read_text("utf-8"), figures_of(run))


def keep(path):
    """asv names an existing environment by its Python's path, which is left out."""
    run, machine = json.loads(path.read_text()), path.with_name("machine.json").read_bytes()
    benchmarks = (path.parents[1] / "benchmarks.json").read_bytes()
    if run["params"]["machine"] != "reference":
        sys.exit("run asv with `--machine reference`, which keeps the host's name out")
    run["python"] = run["params"]["python"] = "{}.{}".format(*sys.version_info)
    run["env_name"] = f"existing-py{run['python']}"
    shutil.rmtree(KEPT)
    (folder := KEPT / "reference").mkdir(parents=True)
    (folder / f"{run['commit_hash'][:8]}-{run['env_name']}.json").write_text(json.dumps(run))
    (folder / "machine.json").write_bytes(machine)
    (KEPT / "benchmarks.json").write_bytes(benchmarks)


if __name__ == "__main__":
    given = Path(sys.argv[1]) if sys.argv[1:] else None
    text = page(given)  # fails before the kept run is touched, if a figure is missing
    if given:
        keep(given)
    PAGE.write_text(text, "utf-8")

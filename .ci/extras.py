"""Runs the main job of an extra in the working folder: python extras.py EXTRA PYTHON.

PYTHON has recbench with that extra alone. This script needs the development environment, which
has the mock S3 server.
"""

import json
import logging
import os
import subprocess
import sys
from pathlib import Path

from recbench import load_results, registry
from tests.local_s3 import local_s3

STUDY = """
data = { name = "synthetic", options = { users = 60, items = 150 } }
evaluate = { k = [10] }
"""


def run(python, models, *options):
    """The fits of a study of these models, every one of which must have been scored."""
    runs = "".join(f"[[runs]]\nmodel = {json.dumps(model)}\n" for model in models)
    Path("study.toml").write_text(STUDY + runs)
    installed_only = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    command = [python, "-m", "recbench", "run", "study.toml", *options]
    subprocess.run(command, env=installed_only, stdout=subprocess.DEVNULL, check=True)
    fits = load_results("out").fits
    assert [fit.model for fit in fits if "ndcg@10" in fit.scores] == models
    return fits


def cluster(python):
    assert all(fit.shared for fit in run(python, ["baseline", "ssvd"], "--jobs", "2"))


def s3(python):
    logging.getLogger("werkzeug").setLevel(logging.ERROR)  # the server logs every request
    with local_s3() as server:
        server.mkdir("bucket")
        run(python, ["ssvd"], "--cache", "s3://bucket/cache")
        assert server.glob("bucket/cache/**/zarr.json")


def peers(python):
    """A peer whose library is missing would be skipped."""
    homes = {name: registry.models.location(name) for name in registry.models.names()}
    run(
        python,
        [name for name, home in homes.items() if ".peers." in home and name != "precomputed"],
    )


def torch(python):
    run(python, ["lightgcn", "mult-vae"])


if __name__ == "__main__":
    extra, python = sys.argv[1:]
    {"cluster": cluster, "s3": s3, "peers": peers, "torch": torch}[extra](python)
    print(f"The extra {extra} works by itself")

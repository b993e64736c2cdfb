"""Prints the whole predicted matrix of a fit that is tiny and has no test rows, as in `toy`."""

import numpy as np
from rich.console import Console

from recbench.common.text import plain
from recbench.saved.results import Results

_MOST_USERS, _MOST_ITEMS = 20, 10


def print_reconstructions(results: Results, console: Console) -> None:
    data, splits = results.manifest.data, results.manifest.splits
    if data.users > _MOST_USERS or data.items > _MOST_ITEMS or any(s.n_test for s in splits):
        return
    from recbench.study.reopen import load_model  # no other report needs a model's code

    for fit in results.fits:
        if fit.train_mse is None:
            continue
        predictor = load_model(results.path / "runs" / fit.run).predictor
        lines = [
            f"{plain(fit.label)} by {plain(fit.solver)}: {fit.status} after {fit.steps} steps and "
            f"{fit.fit_seconds:.3g} s, training MSE {fit.train_mse:.2g}"
        ]
        for row in predictor.score_users(np.arange(data.users)):
            lines.append(" ".join(f"{score:7.3f}" for score in row))
        console.print("\n".join(lines) + "\n", markup=False, soft_wrap=True)

"""The vectors that a fitted model has learnt, by id."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from recbench.common.errors import InputError

if TYPE_CHECKING:
    from recbench.serving.model import FittedModel


def embeddings_of(model: "FittedModel", kind: str) -> pd.DataFrame:
    if kind not in ("item", "user"):
        raise InputError(f'give "item" or "user" for whose vectors are wanted, not {kind!r:.40}')
    if not (found := model.with_held_out.embeddings()):
        raise InputError(
            f"{model.name} has no vectors; `similar` lists an item's neighbours, and models such "
            "as mf-implicit, pure-svd and sasrec have vectors"
        )
    if kind not in found:
        raise InputError(f"{model.name} has no {kind} vectors, only {next(iter(found))} vectors")
    ids, vectors = (model.items if kind == "item" else model.users).given_ids, found[kind]
    if vectors.ndim != 2 or len(vectors) != len(ids):
        raise InputError(
            f"{model.name} gives {kind} vectors of shape {vectors.shape}; its `embeddings` must "
            f"have a row for each of the {len(ids):,} {kind}s"
        )
    is_learnt = vectors.any(axis=1) & _was_met(model, kind)
    columns = [f"dim{number + 1}" for number in range(vectors.shape[1])]
    return pd.DataFrame(vectors[is_learnt], pd.Index(ids[is_learnt], name=kind), columns)


def _was_met(model: "FittedModel", kind: str) -> np.ndarray:
    """In rows or in side data. The others may still hold the random numbers they started with."""
    if kind == "user":
        return (np.diff(model.seen.indptr) > 0) | model.cold_start.is_known
    has_side_data = model.items.tags is not None or model.item_rule.links is not None
    return (np.bincount(model.seen.indices, minlength=len(model.items)) > 0) | has_side_data

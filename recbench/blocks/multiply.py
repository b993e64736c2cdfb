"""The product of an operand in memory, dense or sparse, with a stored matrix.

Absent blocks are never touched, and neither are those that meet only zeros of a sparse operand.
"""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from recbench.blocks.chunks import Chunks
from recbench.blocks.layout import Position
from recbench.blocks.shared import Shared

if TYPE_CHECKING:
    from recbench.blocks.workspace import Workspace

_TASKS_PER_SLOT = 3  # enough to even out the load; each task cuts up the operand anew


def multiply(
    left: Any,
    right: Chunks,
    transposed: bool,
    workspace: "Workspace | None",
    wanted: np.ndarray | None = None,
) -> np.ndarray:
    """left·right, or left·rightᵀ, as a dense array; only the columns that `wanted` marks."""
    if left.ndim == 1:
        return multiply(left.reshape(1, -1), right, transposed, workspace, wanted)[0]
    height, width = right.layout.shape[:: -1 if transposed else 1]
    if left.shape[1] != height:
        raise ValueError(f"cannot multiply: the sides {left.shape[1]} and {height} differ")
    dtype = np.result_type(left.dtype, right.layout.dtype)
    left = sparse.csc_array(left, dtype=dtype) if sparse.issparse(left) else np.asarray(left, dtype)
    wanted = np.ones(width, bool) if wanted is None else wanted
    columns = np.flatnonzero([wanted[span].any() for span in right.layout.spans(1 - transposed)])
    task = partial(_multiply_columns, right, transposed)
    if workspace is None or not len(columns):
        return task(Shared({"left": left, "wanted": wanted}), columns)
    groups = np.array_split(columns, min(len(columns), _TASKS_PER_SLOT * workspace.engine.slots))
    with workspace.share(left=left, wanted=wanted) as shared:
        return np.hstack(workspace.engine.map(partial(task, shared), groups))


def _multiply_columns(
    right: Chunks, transposed: bool, shared: Shared, columns: np.ndarray
) -> np.ndarray:
    """The wanted part of these block columns of the product, side by side."""
    inputs, spans, buffer = shared.load(), right.layout.spans(1 - transposed), right.buffer()
    left, picks = inputs["left"], [inputs["wanted"][spans[column]] for column in columns]
    edges = np.cumsum([0, *(picked.sum() for picked in picks)])
    product = np.zeros((left.shape[0], edges[-1]), left.dtype)
    for row, span in enumerate(right.layout.spans(int(transposed))):
        piece, used = _used_part(left[:, span])
        if not piece.shape[1]:
            continue
        for n, (column, picked) in enumerate(zip(columns.tolist(), picks, strict=True)):
            position: Position = (column, row) if transposed else (row, column)
            if right.layout.fill == 0 and right.is_constant(*position):
                continue
            block = right.block(*position, into=buffer)
            block = block.T if transposed else block
            block = block if used is None else block[used]
            part = piece @ (block if picked.all() else block[:, np.flatnonzero(picked)])
            product[:, edges[n] : edges[n + 1]] += part.toarray() if sparse.issparse(part) else part
    return product


def _used_part(piece: Any) -> tuple[Any, np.ndarray | None]:
    """A sparse piece without its empty columns if they are many, and the columns that stay."""
    if not sparse.issparse(piece):
        return piece, None
    used = np.flatnonzero(np.diff(piece.indptr))
    return (
        (piece.tocsr(), None) if 2 * len(used) > piece.shape[1] else (piece[:, used].tocsr(), used)
    )

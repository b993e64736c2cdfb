"""EASE, after Steck, "Embarrassingly Shallow Autoencoders for Sparse Data", WWW 2019."""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from recbench.blocks.cholesky import inverse_layout, inverting_bytes
from recbench.blocks.layout import Layout
from recbench.blocks.matrix import BlockMatrix
from recbench.blocks.memory import MemoryPlan
from recbench.common.errors import InputError
from recbench.data.training import Training
from recbench.models.model import Context, Model, Needs
from recbench.predictors.inverse import (
    USERS_PER_PIECE,
    InversePredictor,
    ItemInversePredictor,
    UserInversePredictor,
)
from recbench.solvers.gram_inverse import gram_of, inverse_in_memory, inverse_on_store, leverages
from recbench.solvers.spectrum import top_singular_value
from recbench.solvers.strips import STRIP_BYTES

# The condition numbers up to which float32, and float64, keep the scores' error under about a
# thousandth. Over users the error grows with its square, since P's diagonal is a difference.
_LIMITS_OVER_USERS, _LIMITS_OVER_ITEMS = (2e3, 5e7), (1e4, 1e10)
_BLOCKS_IN_MEMORY = 4  # along a side; such a matrix is inverted in a second
_PANEL_IN_MEMORY = 256
_ROW_BYTES = 12  # of a training row: in one copy of the matrix, and in parts of another


class EASE(Model):
    """A ridge regression of each item on all the others, solved exactly. For ranking only.

    The scores are x·(I − P / diag P), with P = (XᵀX + reg·I)⁻¹. Where users are fewer than items,
    they come from the inverse of X·Xᵀ + reg·I. After Steck, WWW 2019.
    """

    reg: float = Field(500.0, gt=0, le=1e12)
    """The ridge penalty. The higher it is, the more popular the lists are."""

    predicts_ratings: ClassVar[bool] = False
    seeded: ClassVar[bool] = False
    streams: ClassVar[bool] = True
    search_space: ClassVar[dict[str, Any]] = {"reg": {"low": 10.0, "high": 1e6, "log": True}}

    def fit(self, train: Training, context: Context) -> InversePredictor:
        workspace, history = context.workspace, train.shared_matrix()
        assert workspace is not None
        side = history if _is_over_users(train) else train.matrix_by_item()
        layout = self._layout(train, workspace.plan)
        inverse: np.ndarray | BlockMatrix
        if _stays_in_memory(layout, workspace.plan):
            gram = context.shared("gram matrix", side, lambda: gram_of(side))
            inverse = inverse_in_memory(gram, self.reg, layout.dtype)
        else:
            inverse = inverse_on_store(side, self.reg, layout, workspace, context.progress)
        panel = _panel(train, layout, workspace.plan)
        if _is_over_users(train):
            diagonal = (1 - leverages(history, inverse, workspace)) / self.reg
            return UserInversePredictor(history, inverse, diagonal, panel, self.reg)
        items = np.arange(train.shape[1])
        if isinstance(inverse, BlockMatrix):
            diagonal = inverse.cells(items, items, context.engine)
        else:
            diagonal = inverse[items, items]
        return ItemInversePredictor(history, inverse, diagonal, panel)

    def needs(self, train: Training, plan: MemoryPlan) -> Needs:
        layout, matrices = self._layout(train, plan), _ROW_BYTES * len(train.rows)
        panel = _panel(train, layout, plan) * _bytes_per_panel_row(train, layout)
        strips = 3 * STRIP_BYTES * sum(train.shape)
        working = plan.workers * (panel + strips) + plan.ranking_bytes // 4
        advice = "keep fewer users and items with `k_core` under [data]"
        if _stays_in_memory(layout, plan):
            held = matrices + _bytes_in_memory(layout)
            return Needs(building=held, held=held, working=working, advice=advice)
        tiles = inverting_bytes(layout, plan.workers)
        return Needs(
            building=matrices + tiles,
            held=matrices,
            working=working + tiles // 2,
            disk={f"ease {role}": layout.dense_bytes for role in ("factor", "inverse")},
            advice=advice,
        )

    def _layout(self, train: Training, plan: MemoryPlan) -> Layout:
        """The smaller side's tiles, in the precision that the matrix's condition calls for."""
        single, double = _LIMITS_OVER_USERS if _is_over_users(train) else _LIMITS_OVER_ITEMS
        top = top_singular_value(train.shared_matrix()) ** 2 if len(train.rows) else 0.0
        if top > double * self.reg:
            raise InputError(
                f"ease: `reg` = {self.reg:g} is too small for this data, since the matrix would "
                f"not be safely positive definite; use {1.1 * top / double:.2g} or more"
            )
        dtype: Any = "float32" if top <= single * self.reg else "float64"
        return inverse_layout(min(train.shape), dtype, plan)


def _is_over_users(train: Training) -> bool:
    return train.shape[0] < train.shape[1]


def _bytes_in_memory(layout: Layout) -> int:
    """Of the Gram matrix and its inverse."""
    return (4 + layout.cell_bytes) * layout.shape[0] ** 2


def _stays_in_memory(layout: Layout, plan: MemoryPlan) -> bool:
    is_small = layout.shape[0] <= _BLOCKS_IN_MEMORY * plan.block
    return is_small and _bytes_in_memory(layout) <= plan.spare // 2


def _bytes_per_panel_row(train: Training, layout: Layout) -> int:
    """Over items, a row of the inverse is held twice, beside a column of scores."""
    size = layout.shape[0]
    return layout.cell_bytes * (size if _is_over_users(train) else 2 * size + 2 * USERS_PER_PIECE)


def _panel(train: Training, layout: Layout, plan: MemoryPlan) -> int:
    """The rows of the inverse that a thread holds while it scores: a block row, or a part of it."""
    side = _PANEL_IN_MEMORY if _stays_in_memory(layout, plan) else layout.block_shape[0]
    most = 0.4 * plan.spare / plan.workers / _bytes_per_panel_row(train, layout)
    while side > max(most, 32):
        side = -(-side // 2)
    return side

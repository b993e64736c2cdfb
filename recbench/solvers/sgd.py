from recbench.compiled import FLOAT, kernel, reads, writes
from recbench.solvers.passes import CellSolver, update_cells

_compile = kernel(
    reads("int32"), reads("int32"), reads("float64"), writes("float64", 2), writes("float64", 2),
    reads("float64"), reads("float64"), FLOAT,
)  # fmt: skip


class SGD(CellSolver):
    """The loop's updates, compiled."""

    update = staticmethod(_compile(update_cells))
    cells_between_yields = 1 << 20

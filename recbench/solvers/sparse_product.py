"""A problem in which every cell counts, whose matrix is a product that is never formed."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from recbench.blocks.engine import Engine
from recbench.common.bands import slices
from recbench.neighbors.csr import arrays_of, as_csr
from recbench.neighbors.top_k import dense_product
from recbench.solvers.all_cells import AllCellsProblem
from recbench.solvers.problem import Cells, read_only
from recbench.solvers.strips import STRIP_BYTES, multiply, new_strip

BAND_CELLS = 1 << 20  # of y, formed at once where its cells are needed
_COLUMNS = STRIP_BYTES // 4


class SparseProduct:
    """y = left·middle·right, of three sparse matrices with no negative entry."""

    def __init__(self, matrices: Sequence[sparse.sparray], engine: Engine) -> None:
        self.left, self.middle, self.right = parts = [as_csr(matrix) for matrix in matrices]
        self._transposes = [as_csr(matrix.T) for matrix in parts]
        for matrix in parts + self._transposes:
            read_only(*arrays_of(matrix))
        self.shape = self.left.shape[0], self.right.shape[1]
        energies, maxima = zip(*engine.map_here(self._energy_and_maxima, self.bands()), strict=True)
        self.energy, self.largest = sum(energies), float(np.concatenate(maxima).max())
        self.filled_rows = np.concatenate(maxima) > 0  # which rows have an entry above 0
        self.filled_columns = self.transposed_times(np.ones((self.shape[0], 1)), engine)[:, 0] > 0

    def bands(self) -> list[slice]:
        return list(slices(self.shape[0], max(BAND_CELLS // self.shape[1], 1)))

    def rows(self, band: slice) -> np.ndarray:
        return dense_product(self.left[band] @ self.middle, self.right)

    def times(self, columns: np.ndarray, engine: Engine) -> np.ndarray:
        """y·columns, as float32."""
        return multiply_in_turn([self.right, self.middle, self.left], columns, engine)

    def transposed_times(self, columns: np.ndarray, engine: Engine) -> np.ndarray:
        """yᵀ·columns, as float32."""
        return multiply_in_turn(self._transposes, columns, engine)

    def _energy_and_maxima(self, band: slice) -> tuple[float, np.ndarray]:
        rows = self.rows(band)
        return float(np.einsum("ij,ij->", rows, rows, dtype=np.float64)), rows.max(axis=1)


def multiply_in_turn(
    matrices: list[sparse.csr_array], columns: np.ndarray, engine: Engine
) -> np.ndarray:
    """The columns multiplied by the first matrix, then by the second, and so on, in float32."""
    product = np.empty((matrices[-1].shape[0], columns.shape[1]), np.float32)

    def of_strip(span: slice) -> None:
        strip, width = new_strip(len(columns)), span.stop - span.start
        strip[:, :width] = columns[:, span]
        for matrix in matrices:
            operand, strip = strip, new_strip(matrix.shape[0])
            multiply(matrix, operand, strip)
        product[:, span] = strip[:, :width]

    engine.map_here(of_strip, slices(columns.shape[1], _COLUMNS))
    return product


class ProductProblem(AllCellsProblem):
    """Factorising a `SparseProduct`, with the same penalty for every user and item."""

    precision = 1e-6  # each of the three products rounds to float32

    def __init__(self, y: SparseProduct, reg: float, engine: Engine) -> None:
        super().__init__(y.shape, reg, engine)
        self.y, self.energy, self.largest = y, y.energy, y.largest

    def products(
        self, left: np.ndarray | None = None, right: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        left = np.empty((self.shape[0], 0)) if left is None else left
        for_items = self.y.transposed_times(left, self.engine)
        for_users = self.y.times(for_items if right is None else right, self.engine)
        return for_items, for_users.astype(np.float64)

    def cell_blocks(self) -> Iterator[Cells]:
        items = np.arange(self.shape[1], dtype=np.int32)
        for band in self.y.bands():
            users = np.arange(band.start, band.stop, dtype=np.int32)
            values = self.y.rows(band).astype(np.float64).ravel()
            yield Cells(np.repeat(users, len(items)), np.tile(items, len(users)), values)

"""How a matrix is cut into blocks."""

from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np

Position = tuple[int, int]


@dataclass(frozen=True)
class Layout:
    """A grid of blocks. Those on the far edges are padded to the full block shape."""

    shape: tuple[int, int]
    block_shape: tuple[int, int]
    symmetric: bool = False  # only blocks on or above the diagonal are stored
    fill: float = 0.0  # the value of every cell of a block that is not stored...
    diagonal: float | None = None  # ...but for those on the matrix's diagonal
    dtype: Literal["float32", "float64"] = "float32"
    # If set, every block is sparse and has at most so many entries. It may then be of any size.
    capacity: int | None = None

    def __post_init__(self) -> None:
        is_square = self.shape[0] == self.shape[1] and self.block_shape[0] == self.block_shape[1]
        if (self.symmetric or self.diagonal is not None) and not is_square:
            raise ValueError("symmetry and an implied diagonal need a square matrix and blocks")
        if self.capacity is not None and self.fill != 0:
            raise ValueError("a matrix of sparse blocks must be filled with 0")

    @property
    def grid(self) -> tuple[int, int]:
        (rows, columns), (height, width) = self.shape, self.block_shape
        return -(-rows // height), -(-columns // width)

    @property
    def sparse_capacity(self) -> int:
        """The most entries of a sparse block. A fuller one is faster masked, and little larger."""
        return max(1, self.block_cells // 32 if self.capacity is None else self.capacity)

    @property
    def masked_capacity(self) -> int:
        """The most entries of a masked block. A fuller one would save too little."""
        return self.block_cells // 2

    @property
    def block_cells(self) -> int:
        return self.block_shape[0] * self.block_shape[1]

    @property
    def index_dtype(self) -> str:
        """Of the columns within a sparse block, as they are stored."""
        return "uint16" if self.block_shape[1] <= 2**16 else "int32"

    @property
    def cell_bytes(self) -> int:
        return 4 if self.dtype == "float32" else 8

    @property
    def dense_bytes(self) -> int:
        """What the store takes at worst, when every block is full and none compresses."""
        rows, columns = self.grid
        blocks = rows * (rows + 1) // 2 if self.symmetric else rows * columns
        if self.capacity is None:
            return self.cell_bytes * self.block_cells * blocks
        entry_bytes = self.cell_bytes + np.dtype(self.index_dtype).itemsize
        return (entry_bytes * self.capacity + 4 * self.block_shape[0]) * blocks

    def positions(self) -> list[Position]:
        """Every block that can be stored, row by row."""
        grid = product(*map(range, self.grid))
        return [(row, column) for row, column in grid if row <= column or not self.symmetric]

    def implies_diagonal(self, row: int, column: int) -> bool:
        return row == column and self.diagonal is not None

    def rows(self, row: int) -> slice:
        return self._span(0, row)

    def columns(self, column: int) -> slice:
        return self._span(1, column)

    def spans(self, axis: int) -> list[slice]:
        """The rows of each block row, or for axis 1 the columns of each block column."""
        return [self._span(axis, index) for index in range(self.grid[axis])]

    def extent(self, row: int, column: int) -> tuple[int, int]:
        """A block's shape without its padding."""
        rows, columns = self.rows(row), self.columns(column)
        return rows.stop - rows.start, columns.stop - columns.start

    def _span(self, axis: int, index: int) -> slice:
        start = index * self.block_shape[axis]
        return slice(start, min(start + self.block_shape[axis], self.shape[axis]))

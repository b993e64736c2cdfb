"""How a matrix is cut into blocks."""

from dataclasses import dataclass

Position = tuple[int, int]


@dataclass(frozen=True)
class Layout:
    """A grid of float32 blocks. Those on the far edges are padded to the full block shape."""

    shape: tuple[int, int]
    block_shape: tuple[int, int]
    symmetric: bool = False  # only blocks on or above the diagonal are stored
    fill: float = 0.0  # the value of every cell of a block that is not stored...
    diagonal: float | None = None  # ...but for those on the matrix's diagonal

    @property
    def grid(self) -> tuple[int, int]:
        (rows, columns), (height, width) = self.shape, self.block_shape
        return -(-rows // height), -(-columns // width)

    def rows(self, row: int) -> slice:
        return self._span(0, row)

    def columns(self, column: int) -> slice:
        return self._span(1, column)

    def extent(self, row: int, column: int) -> tuple[int, int]:
        """A block's shape without its padding."""
        rows, columns = self.rows(row), self.columns(column)
        return rows.stop - rows.start, columns.stop - columns.start

    def _span(self, axis: int, index: int) -> slice:
        start = index * self.block_shape[axis]
        return slice(start, min(start + self.block_shape[axis], self.shape[axis]))

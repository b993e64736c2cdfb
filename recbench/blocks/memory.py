"""The one place that turns a memory budget into block sizes."""

import re
from dataclasses import dataclass

import psutil

from recbench.blocks import cgroups
from recbench.common.errors import InputError

MIB = 2**20
# Python and the libraries, as measured on Linux in a first run: compiling keeps 150 MiB for good.
RUNTIME_BYTES = 510 * MIB

_BLOCK_SIZES = (1024, 512, 256, 128)  # larger blocks are no faster, and fewer of them are empty
_NARROWEST_PANEL = 16
_BLOCKS_PER_TASK = 8  # inputs, output, a transposed copy and their compressed forms


def parse_size(text: str | int) -> int:
    """Bytes in a size such as "600M" or "1.5GiB". Units are powers of 1024."""
    if isinstance(text, int):
        return text
    match = re.fullmatch(r"\s*(\d+\.?\d*)\s*([KMGT])(i?B)?\s*", text, re.IGNORECASE)
    if match is None:
        raise InputError(f"{text!r} is not a size; write it like 600M or 2G")
    return int(float(match[1]) * 1024 ** ("KMGT".index(match[2].upper()) + 1))


def format_bytes(size: int) -> str:
    """As Dask writes sizes. Importing Dask would be a tenth of a small fit's time."""
    for power, unit in ((5, "PiB"), (4, "TiB"), (3, "GiB"), (2, "MiB"), (1, "kiB")):
        if size >= 0.9 * 1024**power:
            return f"{size / 1024**power:.2f} {unit}"
    return f"{size} B"


def default_budget() -> int:
    """Half of the memory that is available, within a container's limit if there is one."""
    return int(min(psutil.virtual_memory().available, cgroups.memory_limit())) // 2


@dataclass(frozen=True)
class MemoryPlan:
    """Sizes follow from the budget and the data alone, so the same command cuts the same blocks."""

    budget: int
    workers: int = 1
    held: int = 0  # bytes of data and factors that stay in memory beside the blocks
    fixed_block: int | None = None

    @property
    def spare(self) -> int:
        """Bytes that all tasks together may use."""
        return self.budget - RUNTIME_BYTES - self.held

    @property
    def block(self) -> int:
        """The side of a square block. Blocks take at most half of a task's share."""
        if self.fixed_block is not None:
            return self.fixed_block
        fitting = (b for b in _BLOCK_SIZES if 2 * _block_bytes(b) * self.workers <= self.spare)
        return next(fitting, _BLOCK_SIZES[-1])

    def block_for(self, size: int) -> int:
        """The block side for a size × size matrix. A small one's still divides into panels."""
        return min(self.block, size + -size % _NARROWEST_PANEL)

    def panel_width(self, rows: int, block: int) -> int:
        """Columns that a task takes at once from two matrices with `rows` rows; divides `block`."""
        free = self.spare // self.workers - _block_bytes(block)
        widths = [w for w in range(block, 0, -1) if block % w == 0]
        allowed = [w for w in widths if w >= min(_NARROWEST_PANEL, block)]
        return next((w for w in allowed if _panel_bytes(rows, w) <= free), allowed[-1])

    @property
    def ranking_bytes(self) -> int:
        """For blocks of scores. More would not be faster, and the factors need the rest."""
        return min(max(self.spare // 4, 8 * MIB), 256 * MIB)

    def resident_bytes_beside(self, peak: int) -> int:
        """For blocks that stay in memory during a fit whose `peak` is estimated without them."""
        return (self.budget - peak) * 3 // 4  # the rest is for the allocator's slack

    def building_bytes(self, rows: int, columns: int) -> int:
        """What all tasks hold while they build a rows × columns matrix in panels."""
        block = self.block_for(max(rows, columns))
        width = self.panel_width(rows, self.block_for(columns))
        return self.workers * (_block_bytes(block) + _panel_bytes(rows, width))

    def product_bytes(self, rows: int, columns: int, rank: int) -> int:
        """What all tasks hold while they multiply such a matrix by `rank` columns."""
        width = self.panel_width(rows, self.block_for(columns))
        return self.workers * (_panel_bytes(rows, width) // 2 + 4 * 8 * rows * rank)


def _block_bytes(block: int) -> int:
    return _BLOCKS_PER_TASK * 4 * block * block


def _panel_bytes(rows: int, width: int) -> int:
    return 2 * 4 * rows * width * 5 // 4  # a quarter more for what the allocator keeps

"""Kernel weights, S^sharpness · exp(−d² / (2·bandwidth²)), made block by block as they are used."""

from dataclasses import dataclass

import numpy as np

from recbench.blocks.chunks import Chunks
from recbench.blocks.packing import unpack
from recbench.common.compiled import FLOAT, FLOAT32, kernel, reads, writes
from recbench.common.simd import aligned

_LOG2_E = 1.4426950408889634
_LARGEST_MULTIPLIED_POWER = 16


@dataclass(frozen=True)
class Weights:
    """The weights off the diagonal. Each user or item has weight 1 for itself besides."""

    similarity: Chunks
    distance: Chunks | None  # None when the bandwidth is infinite
    sharpness: float
    bandwidth: float

    def read(
        self, row: int, column: int, buffers: np.ndarray, transposed: bool = False
    ) -> np.ndarray:
        """A non-empty block or its transpose, padded, in one of the two blocks of `buffers`."""
        if self.similarity.layout.symmetric:
            wanted = (column, row) if transposed else (row, column)
            row, column, transposed = min(wanted), max(wanted), wanted[0] > wanted[1]
        block, other = buffers
        self._fill(row, column, block, other)
        if not transposed:
            return block
        _transpose(block, other)
        return other

    def _fill(self, row: int, column: int, block: np.ndarray, spare: np.ndarray) -> None:
        """Only the entries are weighed. Both stores have theirs in the same cells."""
        found = self.similarity.packed(row, column, block)
        if isinstance(found, np.ndarray):
            unpack(found, 0.0, block)
            distances = self.distance and self.distance.packed(row, column, spare)
            assert distances is None or isinstance(distances, np.ndarray)
            weigh(block, distances, self.sharpness, self.bandwidth)
            return
        weights = found._replace(data=found.data.copy())
        stored = self.distance and self.distance.packed(row, column)
        assert stored is None or (isinstance(stored, tuple) and len(stored.data) == len(found.data))
        weigh(weights.data, stored and stored.data, self.sharpness, self.bandwidth)
        unpack(weights, 0.0, block)

    def buffers(self) -> np.ndarray:
        return aligned(np.empty, (2, *self.similarity.layout.block_shape))


def weigh(
    similarities: np.ndarray, distances: np.ndarray | None, sharpness: float, bandwidth: float
) -> None:
    """Turn contiguous float32 similarities into weights, in place."""
    if sharpness != 1:
        _raise(similarities.ravel(), sharpness)
    if distances is not None:
        rate = min(_LOG2_E / 2 / bandwidth / bandwidth, 1e38)
        _damp(similarities.ravel(), distances.ravel(), rate)


@kernel(writes("float32"), FLOAT)
def _raise(values: np.ndarray, power: float) -> None:
    """A zero stays zero, also at power 0."""
    if power != int(power) or power > _LARGEST_MULTIPLIED_POWER:
        for j in range(len(values)):
            if values[j] != 0:
                values[j] = values[j] ** np.float32(power)
        return
    bits, one = int(power), np.float32(1)
    for j in range(len(values)):
        square = values[j]
        result = one if square != 0 else np.float32(0)
        for bit in range(5):
            result *= square if bits >> bit & 1 else one
            square *= square
        values[j] = result


@kernel(writes("float32"), reads("float32"), FLOAT32)
def _damp(values: np.ndarray, distances: np.ndarray, rate: float) -> None:
    """Multiply by 2^(−rate·d²). The power is spelt out because a call to exp does not vectorise."""
    for j in range(len(values)):
        x = -rate * (distances[j] * distances[j])
        is_usable = x > np.float32(-120)  # false for NaN, and where float32 would go subnormal
        x = x if is_usable else np.float32(0)
        whole = np.rint(x)
        t = (x - whole) * np.float32(0.6931471805599453)
        series = np.float32(1 / 120) + t * np.float32(1 / 720)
        series = np.float32(1 / 6) + t * (np.float32(1 / 24) + t * series)
        series = np.float32(1) + t * (np.float32(1) + t * (np.float32(1 / 2) + t * series))
        power_of_two = np.int32((np.int32(whole) + 127) << 23).view(np.float32)
        values[j] = values[j] * series * power_of_two if is_usable else np.float32(0)


@kernel(reads("float32", 2), writes("float32", 2))
def _transpose(source: np.ndarray, target: np.ndarray) -> None:
    """Eight rows at a time: more would evict each other from the cache at a power-of-two width."""
    size = len(source)
    whole = size - size % 8
    for left in range(0, size, 64):
        for top in range(0, whole, 8):
            band = source[top : top + 8]
            for j in range(left, min(left + 64, size)):
                piece = target[np.uint64(j), top : top + 8]
                for i in range(8):
                    piece[i] = band[i, np.uint64(j)]
    for i in range(whole, size):
        for j in range(size):
            target[j, i] = source[i, j]

"""Kernels that keep the k largest of some positive values. Among equals, the lower id stays.

Each finds the k-th largest of keys that hold both value and id, and keeps the entries that reach
it, in their own order. So pruning to k gives the same list at once as by way of a larger k.
"""

import numpy as np

from recbench.common.compiled import BOOL, FLOAT, INT, helper, kernel, reads, writes
from recbench.neighbors.csr import CSR


@helper
def _key(value: float, id_: int) -> np.int64:
    """The bits of positive floats sort as the floats do."""
    return (np.int64(np.float32(value).view(np.int32)) << 32) - id_


@helper
def _kth_largest(keys: np.ndarray, k: int) -> int:
    """Quickselect on distinct keys, which it reorders. Its inner loop does not branch."""
    if k == 0:
        return 2**63 - 1  # above every key
    low, high, chance = 0, len(keys), 1
    while True:
        # The largest of several random keys leaves few for the next round where k is small.
        at = -1
        for _ in range(min((high - low) // (3 * (k - low)) + 1, 32)):
            chance = chance * 48271 % 2147483647
            other = low + (chance * (high - low) >> 31)
            at = other if at < 0 or keys[other] > keys[at] else at
        pivot = keys[at]
        keys[at] = keys[high - 1]
        larger = np.uint64(low)
        for n in range(np.uint64(low), np.uint64(high - 1)):
            key = keys[n]
            keys[n], keys[larger] = keys[larger], key
            larger += np.uint64(key > pivot)
        rank = int(np.int64(larger)) + 1
        if rank == k:
            return pivot
        if rank > k:
            high = rank - 1
        else:
            keys[high - 1] = keys[rank - 1]
            low = rank


@kernel(
    *CSR, *CSR, reads("float64"), reads("float64"), FLOAT, BOOL,
    reads("int64"), reads("int32"), writes("int32"), writes("float32"), exact=True,
)  # fmt: skip
def prune_product_rows(
    left_starts: np.ndarray, left_columns: np.ndarray, left_values: np.ndarray,
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray,
    row_scales: np.ndarray, column_scales: np.ndarray, shrinkage: float, zero_diagonal: bool,
    rows: np.ndarray, slots: np.ndarray, kept_columns: np.ndarray, kept_values: np.ndarray,
) -> None:  # fmt: skip
    """Write the largest entries of the n-th of `rows` to the places slots[n] to slots[n + 1]."""
    width = len(column_scales)
    sums, touched = np.zeros(width), np.empty(width + 1, np.uint32)
    found, keys = np.empty(width, np.float32), np.empty(width, np.int64)
    for n, row in enumerate(rows):
        count = np.uint64(0)
        for entry in range(left_starts[row], left_starts[row + 1]):
            inner, weight = left_columns[entry], np.float64(left_values[entry])
            for at in range(np.uint64(starts[inner]), np.uint64(starts[inner + 1])):
                column = np.uint32(columns[at])
                touched[count] = column
                count += np.uint64(sums[column] == 0)
                sums[column] += weight * values[at]
        if zero_diagonal:
            sums[row] = 0
        for at in range(count):
            column = touched[at]
            found[at] = sums[column] / (row_scales[row] * column_scales[column] + shrinkage)
            keys[at] = _key(found[at], column)
            sums[column] = 0
        k, place = slots[n + 1] - slots[n], slots[n]
        least = _kth_largest(keys[:count], k) if k < np.int64(count) else -width
        for at in range(count):
            if _key(found[at], touched[at]) >= least:
                kept_columns[place], kept_values[place] = touched[at], found[at]
                place += 1


@helper
def _count_bits(word: np.uint64) -> int:
    """The compiler turns this into one instruction."""
    word -= word >> np.uint64(1) & np.uint64(0x5555555555555555)
    pairs = np.uint64(0x3333333333333333)
    word = (word & pairs) + (word >> np.uint64(2) & pairs)
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return int(np.int64(word * np.uint64(0x0101010101010101) >> np.uint64(56)))


@kernel(
    *CSR[:2], *CSR[:2], reads("boolean"), reads("uint64", 2), reads("float64"), INT,
    reads("int64"), reads("int32"), writes("int32"), writes("float32"), exact=True,
)  # fmt: skip
def prune_candidates(
    starts: np.ndarray, features: np.ndarray, holder_starts: np.ndarray, holders: np.ndarray,
    has_bit: np.ndarray, bits: np.ndarray, norms: np.ndarray, shortlist: int,
    rows: np.ndarray, slots: np.ndarray, kept_columns: np.ndarray, kept_values: np.ndarray,
) -> None:  # fmt: skip
    """Write each row's largest cosines with the listed holders of its features to its slots.

    Shared features are first counted from those lists and from two words of `bits`, which gives
    a lower bound. The best `shortlist` by that bound then get their exact cosines.
    """
    size = len(norms)
    met, touched = np.zeros(size, np.int32), np.empty(size + 1, np.uint32)
    found, keys = np.empty(size, np.float32), np.empty(size, np.int64)
    is_own = np.zeros(len(has_bit), np.uint8)
    for row in rows:
        own, count = features[starts[row] : starts[row + 1]], np.uint64(0)
        met[row] = 1  # the lowest bit says that a vector was met, and the others count
        for feature in own:
            step, end = 0 if has_bit[feature] else 2, holder_starts[feature + 1]
            for at in range(np.uint64(holder_starts[feature]), np.uint64(end)):
                other = np.uint32(holders[at])
                touched[count] = other
                count += np.uint64(met[other] == 0)
                met[other] = (met[other] | 1) + step
        met[row] = 0
        first, second = bits[row, 0], bits[row, 1]
        for at in range(count):
            other = touched[at]
            shared = _count_bits(first & bits[other, 0]) + _count_bits(second & bits[other, 1])
            found[at] = (shared + (met[other] >> 1)) / norms[other]
            keys[at] = _key(found[at], other)
            met[other] = 0
        least = _kth_largest(keys[:count], shortlist) if shortlist < np.int64(count) else -size
        is_own[own], listed = 1, 0
        for at in range(count):
            other = touched[at]
            if _key(found[at], other) >= least:
                shared = 0
                for entry in range(np.uint64(starts[other]), np.uint64(starts[other + 1])):
                    shared += is_own[np.uint32(features[entry])]
                touched[listed], found[listed] = other, shared / (norms[row] * norms[other])
                keys[listed] = _key(found[listed], other)
                listed += 1
        is_own[own] = 0
        k, place = slots[row + 1] - slots[row], slots[row]
        least = _kth_largest(keys[:listed], k) if k < listed else -size
        for n in range(listed):
            if _key(found[n], touched[n]) >= least:
                kept_columns[place], kept_values[place] = touched[n], found[n]
                place += 1


@kernel(reads("int32"), writes("float32"), exact=True)
def scale_rows_to_sum_1(starts: np.ndarray, values: np.ndarray) -> None:
    for row in range(len(starts) - 1):
        entries, total = values[starts[row] : starts[row + 1]], 0.0
        for value in entries:
            total += value
        for at in range(len(entries)):
            entries[at] /= total


@kernel(reads("int32"), writes("int64"))
def count_by_column(columns: np.ndarray, counts: np.ndarray) -> None:
    """`np.bincount`, without its int64 copy of the columns."""
    for column in columns:
        counts[np.uint32(column)] += 1


@kernel(reads("int32"), reads("float32"), reads("boolean"), writes("int64"), writes("float32"))
def gather_by_column(
    columns: np.ndarray, values: np.ndarray, wanted: np.ndarray, places: np.ndarray, out: np.ndarray
) -> None:
    """Write each wanted column's values from its place on. The others overwrite their one place."""
    for at in range(len(columns)):
        column = np.uint32(columns[at])
        out[np.uint64(places[column])] = values[at]
        places[column] += wanted[column]


@kernel(reads("int64"), reads("float32"), INT, writes("int64"))
def least_kept(starts: np.ndarray, values: np.ndarray, k: int, least: np.ndarray) -> None:
    """The k-th largest key of each run of more than k values, with their positions as ids."""
    longest = 0
    for n in range(len(least)):  # compiling np.diff would take 7 s and keep 30 MiB
        longest = max(longest, starts[n + 1] - starts[n])
    keys = np.empty(longest, np.int64)
    for n in range(len(least)):
        run = values[starts[n] : starts[n + 1]]
        if len(run) > k:
            for at in range(len(run)):
                keys[at] = _key(run[at], at)
            least[n] = _kth_largest(keys[: len(run)], k)


@kernel(reads("int32"), writes("float32"), reads("int64"))
def zero_the_rest(columns: np.ndarray, values: np.ndarray, least: np.ndarray) -> None:
    """Set to 0 each value whose key is under its column's `least`."""
    positions = np.zeros(len(least), np.int32)
    for at in range(len(columns)):
        column = np.uint32(columns[at])
        values[at] *= np.float32(_key(values[at], positions[column]) >= least[column])
        positions[column] += 1


@kernel(reads("int32"), reads("int32"), writes("int64"), writes("int32"))
def rows_by_column(
    starts: np.ndarray, columns: np.ndarray, places: np.ndarray, out: np.ndarray
) -> None:
    """Write the rows of each column's entries from its place on."""
    for row in range(len(starts) - 1):
        for column in columns[starts[row] : starts[row + 1]]:
            out[places[column]] = row
            places[column] += 1

"""Kernels that keep the k largest of some positive values.

Each finds the k-th largest of keys that hold both a value and its `tie_ranks`, and keeps the
entries that reach it. So pruning to k gives the same list at once as by way of a larger k.
"""

from typing import Any

import numpy as np

from recbench.common.compiled import BOOL, FLOAT, INT, helper, jitable, kernel, reads, writes
from recbench.neighbors.csr import CSR

_LOW_32_BITS = 0xFFFFFFFF
_ROWS_FETCHED = 32


@jitable
def tie_ranks(owner: Any, candidate: Any) -> Any:
    """Of equally similar candidates, `owner` keeps those for which this hash is highest.

    Both are int64 numbers or arrays. Ids often follow popularity, so each owner has its own
    pseudo-random order instead. No two candidates of one owner get the same rank.
    """
    mixed = (candidate + (owner + 1) * 0x3C6EF35F) & _LOW_32_BITS
    mixed = (mixed * 0x21F0AAAD) & _LOW_32_BITS
    return ((mixed ^ (mixed >> 15)) * 0x735A2D97) & _LOW_32_BITS


@helper
def _key(value: float, owner: int, candidate: int) -> np.int64:
    """The bits of positive floats sort as the floats do."""
    bits = np.int64(np.float32(value).view(np.int32))
    return bits << 32 | tie_ranks(np.int64(owner), np.int64(candidate))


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


@helper
def keep_largest(
    owner: int, candidates: np.ndarray, values: np.ndarray, k: int, keys: np.ndarray
) -> int:
    """Move the k largest values and their candidates to the front, in order. Return how many.

    `keys` is scratch space with two rows, since the selection reorders one of them.
    """
    if len(values) <= k:
        return len(values)
    for at in range(len(values)):
        keys[0, at] = keys[1, at] = _key(values[at], owner, candidates[at])
    least, kept = _kth_largest(keys[1, : len(values)], k), np.uint64(0)
    for at in range(len(values)):
        candidates[kept], values[kept] = candidates[at], values[at]
        kept += np.uint64(keys[0, at] >= least)
    return k


@helper
def _add_rows_of_ones(
    rows: np.ndarray, weights: np.ndarray, starts: np.ndarray, columns: np.ndarray,
    sums: np.ndarray, scratch: np.ndarray,
) -> None:  # fmt: skip
    """Add each row's weight to the sums of its columns."""
    for first in range(0, len(rows), _ROWS_FETCHED):
        last = min(first + _ROWS_FETCHED, len(rows))
        # A read from each cache line, so that the rows come from memory together and not in turn.
        for row in rows[first:last]:
            for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1]), np.uint64(16)):
                scratch[0] = columns[at]
        for n in range(first, last):
            row, weight = rows[n], np.float64(weights[n])
            for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                sums[np.uint32(columns[at])] += weight


@kernel(
    *CSR, *CSR, reads("float64"), reads("float64"), FLOAT, BOOL, reads("int64"),
    reads("int64"), reads("int64"), reads("int32"), writes("int32"), writes("float32"), exact=True,
)  # fmt: skip
def prune_product_rows(
    left_starts: np.ndarray, left_columns: np.ndarray, left_values: np.ndarray,
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray,
    row_scales: np.ndarray, column_scales: np.ndarray, shrinkage: float, zero_diagonal: bool,
    owners: np.ndarray, rows: np.ndarray, terms: np.ndarray, slots: np.ndarray,
    kept_columns: np.ndarray, kept_values: np.ndarray,
) -> None:  # fmt: skip
    """Write the largest entries of the n-th of `rows` to the places slots[n] to slots[n + 1].

    Empty `values` stand for ones.
    """
    width = len(column_scales)
    sums, touched = np.zeros(width), np.empty(width + 1, np.uint32)
    found, keys = np.empty(width, np.float32), np.empty((2, width), np.int64)
    for n, row in enumerate(rows):
        count, own = np.uint64(0), slice(left_starts[row], left_starts[row + 1])
        inners, weights = left_columns[own], left_values[own]
        if not len(values) and terms[n] > width:  # quicker to scan the sums than to list them
            _add_rows_of_ones(inners, weights, starts, columns, sums, touched)
            for place in range(np.uint64(width)):
                touched[count] = place
                count += np.uint64(sums[place] != 0)
        else:
            for entry, inner in enumerate(inners):
                weight = np.float64(weights[entry])
                for at in range(np.uint64(starts[inner]), np.uint64(starts[inner + 1])):
                    column = np.uint32(columns[at])
                    touched[count] = column
                    count += np.uint64(sums[column] == 0)
                    sums[column] += weight * values[at] if len(values) else weight
        if zero_diagonal:
            sums[row] = 0
        for at in range(count):
            column = touched[at]
            found[at] = sums[column] / (row_scales[row] * column_scales[column] + shrinkage)
            sums[column] = 0
        k = slots[n + 1] - slots[n]
        for at in range(keep_largest(owners[n], touched, found[:count], k, keys)):
            kept_columns[slots[n] + at], kept_values[slots[n] + at] = touched[at], found[at]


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
    starts: np.ndarray, features: np.ndarray, member_starts: np.ndarray, members: np.ndarray,
    has_bit: np.ndarray, bits: np.ndarray, norms: np.ndarray, shortlist: int,
    rows: np.ndarray, slots: np.ndarray, kept_columns: np.ndarray, kept_values: np.ndarray,
) -> None:  # fmt: skip
    """Write to each row's slots its largest cosines with the `members` listed for its features.

    Shared features are first counted from those lists and from two words of `bits`, which gives
    a lower bound. The best `shortlist` by that bound then get their exact cosines.
    """
    size = len(norms)
    met, touched = np.zeros(size, np.int32), np.empty(size + 1, np.uint32)
    found, keys = np.empty(size, np.float32), np.empty((2, size), np.int64)
    is_own = np.zeros(len(has_bit), np.uint8)
    for row in rows:
        own, count = features[starts[row] : starts[row + 1]], np.uint64(0)
        met[row] = 1  # the lowest bit says that a vector was met, and the others count
        for feature in own:
            step, end = 0 if has_bit[feature] else 2, member_starts[feature + 1]
            for at in range(np.uint64(member_starts[feature]), np.uint64(end)):
                other = np.uint32(members[at])
                touched[count] = other
                count += np.uint64(met[other] == 0)
                met[other] = (met[other] | 1) + step
        met[row] = 0
        first, second = bits[row, 0], bits[row, 1]
        for at in range(count):
            other = touched[at]
            shared = _count_bits(first & bits[other, 0]) + _count_bits(second & bits[other, 1])
            found[at] = (shared + (met[other] >> 1)) / norms[other]
            met[other] = 0
        listed = keep_largest(row, touched, found[:count], shortlist, keys)
        is_own[own] = 1
        for at in range(listed):
            other, shared = touched[at], 0
            for entry in range(np.uint64(starts[other]), np.uint64(starts[other + 1])):
                shared += is_own[np.uint32(features[entry])]
            found[at] = shared / (norms[row] * norms[other])
        is_own[own] = 0
        k = slots[row + 1] - slots[row]
        for at in range(keep_largest(row, touched, found[:listed], k, keys)):
            kept_columns[slots[row] + at], kept_values[slots[row] + at] = touched[at], found[at]


@kernel(reads("int32"), writes("float32"), exact=True)
def scale_rows_to_sum_1(starts: np.ndarray, values: np.ndarray) -> None:
    for row in range(len(starts) - 1):
        entries, total = values[starts[row] : starts[row + 1]], 0.0
        for value in entries:
            total += value
        for at in range(len(entries)):
            entries[at] /= total


@kernel(*CSR[:2], reads("int64"), writes("int64"))
def sum_by_row(
    starts: np.ndarray, columns: np.ndarray, of_column: np.ndarray, sums: np.ndarray
) -> None:
    for row in range(len(sums)):
        for column in columns[starts[row] : starts[row + 1]]:
            sums[row] += of_column[np.uint32(column)]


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


@kernel(reads("int64"), reads("float32"), INT, INT, INT, writes("int64"), writes("int64"))
def least_kept(
    starts: np.ndarray, values: np.ndarray, k: int, first: int, last: int,
    keys: np.ndarray, least: np.ndarray,
) -> None:  # fmt: skip
    """The k-th largest key of each of these columns that has more than k values.

    A value's place in its column stands for its row in the order of ties.
    """
    for column in range(first, last):
        own = values[starts[column] : starts[column + 1]]
        if len(own) > k:
            for place in range(len(own)):
                keys[place] = _key(own[place], column, place)
            least[column] = _kth_largest(keys[: len(own)], k)


@kernel(reads("int32"), writes("float32"), reads("int64"))
def zero_the_rest(columns: np.ndarray, values: np.ndarray, least: np.ndarray) -> None:
    """Set to 0 each value whose key is under its column's `least`."""
    places = np.zeros(len(least), np.int32)
    for at in range(len(columns)):
        column = np.uint32(columns[at])
        values[at] *= np.float32(_key(values[at], column, places[column]) >= least[column])
        places[column] += 1


@kernel(reads("int32"), reads("int32"), writes("int64"), writes("int32"))
def rows_by_column(
    starts: np.ndarray, columns: np.ndarray, places: np.ndarray, out: np.ndarray
) -> None:
    """Write the rows of each column's entries from its place on."""
    for row in range(len(starts) - 1):
        for column in columns[starts[row] : starts[row + 1]]:
            out[places[column]] = row
            places[column] += 1

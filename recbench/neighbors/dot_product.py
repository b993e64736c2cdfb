"""Scores that are dot products, of which few need to be computed in order to rank by them.

Items are visited a tile at a time, the most promising first. A user skips each tile whose norms
are too small to reach the list, as in LEMP (Teflioudi, Gemulla and Mykytiuk, SIGMOD 2015). The
other tiles are multiplied in float32, and that estimate, with a bound on its error, picks the few
items that are scored in full. So a list does not depend on BLAS, or on which users share a call.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from recbench.common.bands import slices
from recbench.neighbors import dot_kernels
from recbench.neighbors.csr import arrays_of
from recbench.neighbors.heap import descending, selected_lists
from recbench.neighbors.top_k import check_shape

_TILE = 512
_ITEMS_PER_USER = 16  # each call sorts the items, which takes little time beside so many users
_SAFE_NORMS = 1e-18, 1e15  # between these, float32 neither underflows nor overflows


class DotProduct:
    """left @ right.T + item_offset + user_offset[:, None], rounded to the type of the factors.

    A pair whose user or item is not known scores `fallback` instead.
    """

    def __init__(
        self,
        left: np.ndarray,
        right: np.ndarray,
        user_offset: np.ndarray | float = 0.0,
        item_offset: np.ndarray | float = 0.0,
        fallback: float | None = None,
        known_users: np.ndarray | None = None,
        known_items: np.ndarray | None = None,
    ) -> None:
        if left.shape[1] != right.shape[1]:
            raise ValueError(f"factors of shapes {left.shape} and {right.shape} have no product")
        self._shape = n_users, n_items = len(left), len(right)
        self._is_single = bool(np.result_type(left, right) == np.float32)
        self._left = np.ascontiguousarray(left, np.float64)
        self._right = np.ascontiguousarray(right, "f" if right.dtype == np.float32 else "d")
        self._user_offset = np.full(n_users, user_offset, np.float64)
        self._item_offset = np.full(n_items, item_offset, np.float64)
        self._fallback = np.array(fallback, "f" if self._is_single else "d").item()
        self._known_users = np.full(n_users, True if known_users is None else known_users, bool)
        self._known_items = np.full(n_items, True if known_items is None else known_items, bool)

    def users_at_once(self, memory_bytes: int) -> int:
        n_items, rank = self._right.shape
        most = memory_bytes // (8 * _TILE + 24 * rank)  # products, copies of factors, and the rest
        return int(np.clip(most, 1, max(_TILE, n_items // _ITEMS_PER_USER)))

    def cells(self, wanted: sparse.csr_array) -> np.ndarray:
        """The score of each stored cell."""
        check_shape(self._shape, wanted)
        starts, items, _ = arrays_of(wanted)
        terms = self._left, self._right, self._user_offset, self._item_offset, self._is_single
        scores = dot_kernels.cells[self._right.dtype.name](*terms, starts, items)
        is_known = np.repeat(self._known_users, np.diff(starts)) & self._known_items[items]
        scores[~is_known] = self._fallback
        return scores

    def top_k(
        self, masked: sparse.csr_array, k: int, keys: np.ndarray, allowed: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """`select_top_k` of the scores, among the items that are `allowed`."""
        check_shape(self._shape, masked)
        seen = arrays_of(masked if masked.has_sorted_indices else masked.sorted_indices())[:2]
        allowed = np.ones_like(self._known_items) if allowed is None else allowed
        with np.errstate(over="ignore", invalid="ignore"):  # reported once, by the selection
            return selected_lists(self._select, (allowed, *seen), k, keys)

    def _select(self, allowed: np.ndarray, *lists: np.ndarray) -> bool:
        heaps = *lists, np.zeros(lists[-1].shape, np.uint64)
        known, no_shift = self._known_users, np.zeros(len(self._left))
        offsets = np.where(allowed & self._known_items, self._item_offset, -np.inf)
        is_personal = known & self._left.any(axis=1)
        # Users who put some items in one order: who they are, which items, and their scores.
        for users, items, values, shifts in (
            (known & ~is_personal, offsets != -np.inf, offsets, self._user_offset),
            (known, allowed & ~self._known_items, self._fallback, no_shift),
            (~known, allowed, self._fallback, no_shift),
        ):
            if users.any() and items.any():
                values = np.where(items, values, -np.inf).astype("f" if self._is_single else "d")
                shared = np.flatnonzero(users), *descending(values), shifts, self._is_single
                if not dot_kernels.offer_shared(*shared, *heaps):
                    return False
        for tile in self._tiles(is_personal, offsets, worst=lists[-1][:, 0]):
            if not dot_kernels.offer_tile(*tile, *heaps):
                return False
        dot_kernels.sort_heaps(*heaps[-3:])
        return True

    def _tiles(self, users: np.ndarray, offsets: np.ndarray, worst: np.ndarray) -> Iterator[tuple]:
        """What `offer_tile` takes, for those whose `worst` kept score a tile may still reach."""
        if not users.any():
            return
        left, rank = self._left.astype(np.float32), self._left.shape[1]
        user_norms, item_norms = _norms(self._left), _norms(self._right)
        order, _ = descending(np.median(user_norms[users]) * item_norms + offsets)
        order = order[offsets[order] != -np.inf]
        space = np.empty(len(left) * _TILE, np.float32)
        for span in slices(len(order), _TILE):
            tile = order[span]
            reach = user_norms * item_norms[tile].max()
            size = reach + np.abs(offsets[tile]).max() + np.abs(self._user_offset)
            # Twice what float32 can lose in a sum of `rank` products and in the steps around it.
            slack = self._user_offset + (rank + 8) * 2.0**-23 * size
            rows = np.flatnonzero(users & ~(reach + offsets[tile].max() + slack < worst))
            if len(rows):
                products = space[: len(rows) * len(tile)].reshape(len(rows), -1)
                right = self._right[tile]
                np.matmul(left[rows], right.astype(np.float32, copy=False).T, out=products)
                terms = self._left, right.astype("d", copy=False), self._user_offset, offsets[tile]
                yield *terms, self._is_single, rows, tile, products, slack


def _norms(factors: np.ndarray) -> np.ndarray:
    """Of the rows, or more where float32 might fail on them."""
    norms, (least, most) = np.sqrt(np.einsum("ij,ij->i", factors, factors), dtype="d"), _SAFE_NORMS
    return np.where(norms < most, norms + least, np.inf)

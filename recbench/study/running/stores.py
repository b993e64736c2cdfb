"""Describes the stores that a fit used."""

from typing import Protocol, runtime_checkable

import numpy as np

from recbench.blocks.workspace import Usage
from recbench.data.training import Training
from recbench.models.model import Model
from recbench.saved.records import StoreRecord

_WIDEST_MAP = 256


@runtime_checkable
class Reorders(Protocol):
    """A model that reorders a square store to empty its blocks. The report shows the gain."""

    def blocks_in_id_order(self, train: Training, role: str, block: int) -> np.ndarray | None:
        """Which blocks of that side the store would fill without reordering; None for no map."""


def store_records(usage: Usage, model: Model, train: Training) -> list[StoreRecord]:
    records = []
    for role, (store, reused) in usage.stores.items():
        present = int(store.present.sum())
        record = StoreRecord(
            role=role,
            shape=store.layout.shape,
            block_shape=store.layout.block_shape,
            grid_blocks=store.present.size,
            stored=len(store.sizes),
            skipped_empty=store.present.size - present,
            skipped_mirror=present - len(store.sizes),
            bytes=sum(store.sizes.values()),
            build_seconds=store.build_seconds,
            reused=reused,
        )
        if isinstance(model, Reorders):
            unordered = model.blocks_in_id_order(train, role, store.layout.block_shape[0])
            if unordered is not None:
                record.block_map = _as_text(store.present)
                record.block_map_unordered = _as_text(unordered)
        records.append(record)
    return records


def _as_text(present: np.ndarray) -> list[str]:
    starts = np.arange(0, len(present), -(-len(present) // _WIDEST_MAP))
    for axis in (0, 1):
        present = np.logical_or.reduceat(present, starts, axis)
    return ["".join(map(str, row)) for row in present.astype(int)]

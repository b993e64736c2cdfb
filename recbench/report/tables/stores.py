"""The table of blocks stored and skipped."""

from rich.filesize import decimal

from recbench.report.datasets import DatasetResults
from recbench.report.table import Cell, Column, Table, number_column, text_column
from recbench.saved.records import StoreRecord


def blocks_table(data: DatasetResults) -> Table | None:
    """A row per distinct store of several blocks, on the first split that has any."""
    fits = [fit for fit in data.results.fits if any(store.grid_blocks > 1 for store in fit.stores)]
    if not fits:
        return None
    split = fits[0].split
    stores: dict[tuple, StoreRecord] = {}
    labels: dict[tuple, dict[str, None]] = {}
    for fit in fits:
        for store in fit.stores if fit.split == split else ():
            key = store.role, store.shape, store.block_shape, store.stored, store.bytes
            stores.setdefault(key, store)
            labels.setdefault(key, {})[fit.label] = None
    keys = sorted((key for key in stores if stores[key].grid_blocks > 1), key=lambda key: key[0])
    shown = [stores[key] for key in keys]
    columns = [
        text_column("store", "Store", (store.role for store in shown)),
        Column("used_by", "Used by", [_users_cell(list(labels[key])) for key in keys], False),
        Column("", "Shape", [_shape_cell(store.shape, "") for store in shown]),
        Column("block", "Block", [_shape_cell(store.block_shape, "_") for store in shown]),
        number_column("grid_blocks", "Grid", (store.grid_blocks for store in shown), ",d"),
        number_column("skipped_empty", "Empty", (store.skipped_empty for store in shown), ",d"),
        number_column(
            "skipped_mirror", "Mirrored", (store.skipped_mirror for store in shown), ",d"
        ),
        number_column("stored", "Stored", (store.stored for store in shown), ",d"),
        number_column(
            "stored_share", "Share", (s.stored / max(s.grid_blocks, 1) for s in shown), ".0%"
        ),
        Column("bytes", "On disk", [_bytes_cell(store.bytes) for store in shown]),
    ]
    subject = (
        f"The blocks of each stored matrix on {data.title}: masking saves the empty ones, and"
        " symmetry the mirrored ones."
    )
    cautions = ["only the first split is shown"] * (len(data.manifest.splits) > 1)
    return Table("blocks", "Blocks stored and skipped", subject, columns, cautions=cautions)


def _users_cell(labels: list[str]) -> Cell:
    text = ", ".join(labels) if len(labels) <= 2 else f"{labels[0]} and {len(labels) - 1} more"
    return Cell(text, {"": "; ".join(labels)})


def _shape_cell(shape: tuple[int, int], joint: str) -> Cell:
    rows, columns = shape
    return Cell(f"{rows:,} × {columns:,}", {f"{joint}rows": rows, f"{joint}columns": columns})


def _bytes_cell(size: int) -> Cell:
    return Cell(decimal(size), {"": size})

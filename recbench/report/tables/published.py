"""Other people's figures, in columns of their own beside ours."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from recbench.report.model_rows import ModelRow
from recbench.report.table import Cell, Column, fixed
from recbench.saved.records import Manifest, PublishedRecord

_MOST_DECIMALS = 6


class Published:
    """A study's published figures. They are never bold, tested or the reference."""

    def __init__(self, manifest: Manifest, metrics: Sequence[str]) -> None:
        self.records = {r.label: r for r in manifest.published if r.scores.keys() & set(metrics)}
        self._letters = source_letters(self.records.values())

    def score(self, row: ModelRow, metric: str) -> float | None:
        record = self.records.get(row.label)
        return None if record is None else record.scores.get(metric)

    def decimals(self, metric: str) -> int:
        """The most that a source gives, so that no figure is shown rounded."""
        values = (r.scores[metric] for r in self.records.values() if metric in r.scores)
        texts = (np.format_float_positional(value, _MOST_DECIMALS, trim=".") for value in values)
        return max((len(text.partition(".")[2]) for text in texts), default=0)

    def rows_for(self, rows: Sequence[ModelRow], metrics: Sequence[str]) -> list[ModelRow]:
        """The rows with something to show under `metrics`, then the labels that have no fit."""
        fitted = {row.label for row in rows}
        alone = [ModelRow(label, "", label, [], 0) for label in self.records if label not in fitted]
        return [
            row
            for row in [*rows, *alone]
            if row.has_cells(metrics) or any(self.score(row, m) is not None for m in metrics)
        ]

    def cells(self, rows: Sequence[ModelRow], metric: str) -> list[Cell]:
        decimals = self.decimals(metric)
        return [
            Cell("", {"": None})
            if (score := self.score(row, metric)) is None
            else Cell(fixed(score, decimals), {"": score}, italic=True)
            for row in rows
        ]

    def source_columns(self, rows: Sequence[ModelRow]) -> list[Column]:
        """A letter that the note explains. CSV gets the source itself."""
        sources = [r.source if (r := self.records.get(row.label)) else None for row in rows]
        cells = [Cell("" if s is None else self._letters[s], {"": s}) for s in sources]
        column = Column("published_source", "Source", cells, numeric=False, attached=True)
        return [column] if self.records else []

    def note(self) -> str:
        return sources_note(self._letters)


def source_letters(records: Iterable[PublishedRecord]) -> dict[str, str]:
    sources = dict.fromkeys(record.source for record in records)
    return {source: _letters(number) for number, source in enumerate(sources)}


def sources_note(letters: Mapping[str, str]) -> str:
    sources = "; ".join(f"{key}: {text.rstrip('.')}" for text, key in letters.items())
    return sources and f"Italics: published by others ({sources})."


def published_column(ours: Column, cells: Sequence[Cell]) -> Column:
    key = f"{ours.key}_published"
    return replace(ours, key=key, cells=cells, subtitle="published", attached=True)


def _letters(number: int) -> str:
    """A to Z, then AA to ZZ, and so on. Numbers would be taken for a paper's own citations."""
    return chr(ord("A") + number % 26) * (1 + number // 26)

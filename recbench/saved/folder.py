"""Reads a fit's folder, and checks each file against its checksum first."""

import re
from collections.abc import Iterable
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import ValidationError

from recbench.common.errors import InputError, unknown_name
from recbench.common.text import undefuse
from recbench.saved.json_files import damaged, file_checksum, read_document, with_infinities
from recbench.saved.output import STAGING
from recbench.saved.records import FitRecord

if TYPE_CHECKING:
    import pandas as pd

RECORD_FILE = "fit.json"
MODEL_FILE = "model.json"
ARRAYS_FILE = "model.npz"
TABLE_FILES = {
    "predictions": "predictions.parquet",
    "users": "users.parquet",
    "lists": "lists.parquet",
    "trace": "trace.csv",
    "trials": "trials.csv",
    "groups": "groups.csv",
    "sensitivity": "sensitivity.csv",
    "items": "items.parquet",
}
FIT_FILES = (RECORD_FILE, *TABLE_FILES.values(), MODEL_FILE, ARRAYS_FILE)
WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?")  # no folder may be so named


class FitFolder:
    """`runs/<run>`. Whatever is missing or damaged raises `InputError` when it is read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        content = read_document(path / RECORD_FILE)
        try:
            self.checksums: dict[str, str] = content["files"]
            self.column_types: dict[str, dict[str, str]] = content["column_types"]
            self.record = record = FitRecord.model_validate(content["fit"])
        except (KeyError, ValidationError):
            raise damaged(path / RECORD_FILE) from None
        record.params = with_infinities(record.params)
        record.solver_params = with_infinities(record.solver_params)
        record.inherited = with_infinities(record.inherited)
        if record.tuning:
            record.tuning.best = with_infinities(record.tuning.best)
            record.tuning.space = with_infinities(record.tuning.space)
        if record.sensitivity:
            record.sensitivity.centre = with_infinities(record.sensitivity.centre)

    def intact(self, name: str) -> Path:
        """Where the file is, once it has passed its checksum."""
        # fit.json is renamed into place first, so after a kill its files may still be staged.
        folder = self.path.resolve()
        for place in (folder, folder.parent.parent / STAGING / "runs" / folder.name):
            with suppress(OSError):
                if file_checksum(place / name) == self.checksums.get(name, ""):
                    return place / name
        raise damaged(self.path / name)

    def verify(self, names: Iterable[str] = FIT_FILES) -> None:
        for name in names:
            if name in self.checksums:
                self.intact(name)

    def table(self, name: str) -> "pd.DataFrame | None":
        import pandas as pd  # opening a model does without it

        if name not in TABLE_FILES:
            raise unknown_name("table", name, TABLE_FILES)
        file = TABLE_FILES[name]
        if file not in self.checksums:
            return None
        data = self.intact(file)
        if file.endswith(".parquet"):
            return pd.read_parquet(data, use_threads=False)
        types = self.column_types[file]
        # Read as text: Python's own conversion gives back each float exactly.
        cells = pd.read_csv(data, dtype=object, keep_default_na=False, na_values=[""])
        columns = zip(types.items(), cells.items(), strict=True)
        return pd.DataFrame({name: _typed(texts, kind) for (name, kind), (_, texts) in columns})


def _typed(texts: "pd.Series", kind: str) -> "pd.Series":
    if kind == "object":
        return texts.map(undefuse, na_action="ignore")
    return texts == "True" if kind == "bool" else texts.astype(kind)


def no_fit_at(path: Path) -> InputError:
    """The error for a path that is no fit's folder, with a nearby one that holds a model."""
    for runs in (path / "runs", path, path.parent):
        if names := sorted(file.parent.name for file in runs.glob(f"*/{MODEL_FILE}")):
            example = runs / get_close_matches(path.name, names, n=1, cutoff=0)[0]
            return InputError(f"{path} holds no fit; name a run's folder, such as {example}")
    return InputError(f"{path} holds no fit; name a run's folder, OUT/runs/<run>")

"""Reads a fitted model from its fit's folder, and keeps one in a file of its own.

Such a file is a zip archive that holds the folder's `model.json` beside the arrays. The archive's
own checksums guard it.
"""

import io
import json
import shutil
import zipfile
from collections.abc import Collection, Iterable
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from recbench.common.credentials import without_secrets
from recbench.common.errors import InputError, RunError
from recbench.common.files import atomic_write
from recbench.data.dataset import Side
from recbench.evaluation.cold_users import ColdStart
from recbench.neighbors.rule import SimilarityRule
from recbench.saved.arrays import DAMAGE, NotSavable, pack, unpack
from recbench.saved.fits import PackedModel, update_fit
from recbench.saved.folder import ARRAYS_FILE, MODEL_FILE, RECORD_FILE, FitFolder, no_fit_at
from recbench.saved.json_files import damaged, json_text, refuse_newer, with_infinities
from recbench.saved.output import Output
from recbench.saved.predictor_classes import predictor_class
from recbench.saved.records import FORMAT_VERSION, FitTables
from recbench.serving.catalog import Catalog
from recbench.serving.fold_in import HeldOutUsers
from recbench.serving.model import FittedModel
from recbench.serving.recipe import Recipe

# Their names and fields are part of the on-disk format.
SAVED_TYPES = (FittedModel, Catalog, SimilarityRule, ColdStart, HeldOutUsers, Recipe)

_MARK = b"recbench model"  # the archive's comment


def read_model(path: Path, plugins: Collection[str] = ()) -> FittedModel:
    """As it was saved, so its predictor may be a `Recipe`. `plugins` are loaded modules' names."""
    return _from_file(path, plugins) if path.is_file() else _from_folder(path, plugins)


def write_model(model: FittedModel, path: Path) -> None:
    """The file appears only when it is whole."""
    try:
        if path.exists() and not (path.is_file() and _is_model_file(path)):
            raise InputError(f"{path} exists and is not a saved model; choose another name")
        if not path.parent.is_dir():
            raise InputError(f"there is no folder {path.parent}; create it or choose another")
        with atomic_write(path.resolve()) as file:
            description = pack(model.as_saved(), file)
            params, notes = without_secrets([model.params, list(model.notes)])
            content = {"model": description, "params": params, "notes": notes}
            file.close()
            with zipfile.ZipFile(file.name, "a") as archive:
                archive.comment = _MARK
                archive.writestr(
                    MODEL_FILE, json_text({"format_version": FORMAT_VERSION} | content)
                )
    except NotSavable as reason:
        why = str(reason) or "its predictor has no saved form (`to_arrays` and `from_arrays`)"
        raise InputError(f"{model.name} cannot be saved: {why}") from None
    except OSError as error:
        raise RunError(f"cannot write {path}: {error.strerror or error}") from None


def update_names(output: Output, runs: Iterable[str], items: Side) -> None:
    """Give these saved fits' models the present names of items and tags, with no refit."""
    names = items.names, items.tags and items.tags.names
    described = pack(names, io.BytesIO())  # equal arrays have equal descriptions
    for run in runs:
        folder = FitFolder(output.path / "runs" / run)
        if MODEL_FILE not in folder.checksums:
            continue
        description = json.loads(folder.intact(MODEL_FILE).read_bytes())["model"]
        catalog = description["fields"]["items"]["fields"]
        tags = catalog["tags"]["fields"] if catalog["tags"] else {"names": None}
        if [catalog["names"], tags["names"]] != described:
            catalog["names"], tags["names"] = described
            arrays = partial(_copy_and_add, folder.intact(ARRAYS_FILE), names)
            update_fit(output, folder.record, FitTables(), model=PackedModel(description, arrays))


def _copy_and_add(archive: Path, value: Any, file: BinaryIO) -> None:
    with archive.open("rb") as source:
        shutil.copyfileobj(source, file)
    pack(value, file, mode="a")


def _from_folder(path: Path, plugins: Collection[str]) -> FittedModel:
    if not (path / RECORD_FILE).exists() and not (path / MODEL_FILE).exists():
        raise no_fit_at(path)
    folder = FitFolder(path)
    fit = folder.record
    if fit.status in ("diverged", "failed"):
        raise InputError(f"the fit {fit.run} {fit.status}, so it has no model; choose another run")
    if MODEL_FILE not in folder.checksums:
        raise InputError(f"{fit.model} is scored but not saved as a model; choose another run")
    try:
        description = json.loads(folder.intact(MODEL_FILE).read_bytes())["model"]
        model = _unpacked(description, folder.intact(ARRAYS_FILE), plugins)
    except (KeyError, TypeError):
        raise damaged(path / MODEL_FILE) from None
    model.params, model.notes = fit.params, fit.notes
    if fit.scores.get("n_test"):
        model.caveat = (
            "This fit knows only the training rows of its split, so it may list items that the "
            f"user already has. To learn from all rows: recbench refit OUT/runs/{fit.run} --out DIR"
        )
    return model


def _from_file(path: Path, plugins: Collection[str]) -> FittedModel:
    try:
        with zipfile.ZipFile(path) as archive:
            content = json.loads(archive.read(MODEL_FILE))
        refuse_newer(content["format_version"], path)
        model = _unpacked(content["model"], path, plugins)
        model.params, model.notes = with_infinities(content["params"]), content["notes"]
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except DAMAGE:
        raise InputError(
            f"{path} is damaged or is not a saved model; name a file that `save` wrote, or a "
            "run's folder, OUT/runs/<run>"
        ) from None
    return model


def _unpacked(description: Any, arrays: Path, plugins: Collection[str]) -> FittedModel:
    model = unpack(description, arrays, SAVED_TYPES, partial(predictor_class, named=plugins))
    vars(model.predictor)["knows_cold_users"] = model.cold_start.is_known  # for scoring it again
    return model


def _is_model_file(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.comment == _MARK
    except zipfile.BadZipFile:
        return False

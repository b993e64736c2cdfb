"""The state of an unfinished fit, as one uncompressed archive with no pickle."""

import json
import sys
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from recbench.common.files import atomic_write
from recbench.saved.arrays import DAMAGE, pack, unpack
from recbench.saved.predictor_classes import predictor_class

_DESCRIPTION = "state.json"
_BIT_GENERATORS = {kind.__name__: kind for kind in np.random.BitGenerator.__subclasses__()}


def write_checkpoint(path: Path, state: Mapping[Any, Any]) -> None:
    """Replace the file in one step. `NotSavable` if a part of `state` has no saved form.

    The state may nest dicts, lists and tuples of arrays, sparse matrices, numbers, strings, None,
    random generators, PyTorch's tensors and predictors. A tensor comes back on the CPU.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as file:
        description = pack(_tagged(state), file, compact=False)
        file.close()
        with zipfile.ZipFile(file.name, "a") as archive:
            archive.writestr(_DESCRIPTION, json.dumps(description))


def read_checkpoint(path: Path) -> dict[Any, Any] | None:
    """The state, with its types and dtypes as they were. None if the file is missing or damaged."""
    try:
        with zipfile.ZipFile(path) as archive:
            description = json.loads(archive.read(_DESCRIPTION))
        return _untagged(unpack(description, path, (), predictor_class))
    except DAMAGE:
        return None


def _tagged(value: Any) -> tuple[str, Any]:
    """The value beside the name of its type, where `pack` alone would lose that type."""
    if isinstance(value, Mapping):
        return "dict", [_tagged(pair) for pair in value.items()]
    if isinstance(value, list | tuple):
        return "list" if isinstance(value, list) else "tuple", [*map(_tagged, value)]
    if isinstance(value, np.generic):
        return "scalar", np.asarray(value)
    if isinstance(value, np.random.Generator):
        bits: Any = value.bit_generator
        return "generator", (bits.seed_seq.state, bits.state)  # the first is for `spawn`
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        return "tensor", value.detach().cpu().numpy()
    return "value", value


def _untagged(tagged: tuple[str, Any]) -> Any:
    match tagged:
        case "dict", pairs:
            return dict(map(_untagged, pairs))
        case "list", elements:
            return list(map(_untagged, elements))
        case "tuple", elements:
            return tuple(map(_untagged, elements))
        case "scalar", array:
            return array[()]
        case "tensor", array:
            import torch

            return torch.from_numpy(array)
        case "generator", (seed, state):
            bits: Any = _BIT_GENERATORS[state["bit_generator"]](np.random.SeedSequence(**seed))
            bits.state = state
            return np.random.Generator(bits)
    return tagged[1]

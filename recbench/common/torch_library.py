"""Loads PyTorch for the runs that need it, and finds their device."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from typing import Any

import psutil

from recbench.common.errors import InputError, needs_library

AFFECTS_RESULTS = False

DEVICES = ("auto", "cpu", "cuda", "mps")

_loaded_bytes = 0


def loaded_bytes() -> int:
    """The memory that loading PyTorch has taken in this process, which is no fit's own."""
    return _loaded_bytes


@cache
def import_torch() -> Any:
    # Each step allocates its gradients anew. Without huge pages, that is a third of its time.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    with _counted_as_loading():
        import torch
    return torch


@cache
def ready_device(wanted: str) -> str:
    """The device that `--device` means here, with PyTorch ready to train on it."""
    if find_spec("torch") is None:
        raise InputError(f"--device {wanted} {needs_library('torch')}")
    torch = import_torch()
    with _counted_as_loading():
        is_there = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
        # Apple's GPU lacks some sparse operations, so it is used only on request.
        device = wanted if wanted != "auto" else "cuda" if is_there["cuda"] else "cpu"
        if not is_there.get(device, True):
            raise InputError(
                f"--device {device}: PyTorch {torch.__version__} finds no such device on this "
                "machine; use --device cpu"
            )
        # The first optimiser imports PyTorch's compiler, which takes as long as PyTorch itself.
        torch.optim.Adam([torch.zeros(1, device=device, requires_grad=True)]).step()
    return device


def device_name(device: str) -> str:
    if device == "cuda":
        return import_torch().cuda.get_device_name()
    return "Apple GPU" if device == "mps" else device


@contextmanager
def _counted_as_loading() -> Iterator[None]:
    global _loaded_bytes
    before = psutil.Process().memory_info().rss
    yield
    _loaded_bytes += max(0, psutil.Process().memory_info().rss - before)

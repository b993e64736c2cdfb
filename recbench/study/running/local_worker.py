"""The process behind one of `--jobs`. It reads its settings from its input, and ends with it."""

import asyncio
import logging
import os
import pickle
import sys
import threading
from typing import Any

import dask.config
from distributed import Worker

import recbench.study.running.remote  # noqa: F401  (so that it is ready when it reports for work)
from recbench.study.running.clusters import LOOPBACK, SETTINGS


def main() -> None:
    try:
        settings = pickle.load(sys.stdin.buffer)
    except EOFError:
        return
    threading.Thread(target=_end_with_input, daemon=True).start()
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    dask.config.set(SETTINGS)
    asyncio.run(_serve(settings))
    os._exit(1)


def _end_with_input() -> None:
    """The input closes even when the run is killed, so no worker outlives it."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


async def _serve(settings: dict[str, Any]) -> None:
    settings |= {"dashboard": False, "dashboard_address": f"{LOOPBACK}:0", "memory_limit": 0}
    async with Worker(host=LOOPBACK, protocol="tls", **settings) as worker:
        await worker.finished()

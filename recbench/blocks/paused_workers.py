"""Finds the workers that Dask has paused and that will not go on by themselves."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from time import monotonic
from typing import Any

from recbench.common.errors import RunError

AFFECTS_RESULTS = False

_CHECK_SECONDS = 1.0
PATIENCE_SECONDS = 30.0  # for which every worker may be stalled before a run stops waiting
ALL_PAUSED = "Dask has paused every worker, as each is near its memory limit"


def stalled_workers(client: Any) -> tuple[list[str], list[str]]:
    """The addresses of all workers, and of those that are paused with no task left to end."""
    try:
        addresses = list(client.nthreads())
    except Exception as error:  # its kind depends on the moment at which the link broke
        raise RunError(
            f"the scheduler no longer answers ({error}). The same command goes on from the "
            "last saved fit"
        ) from None
    return addresses, [
        address
        for address, facts in client.scheduler_info(n_workers=-1)["workers"].items()
        if facts["status"] == "paused" and not facts["metrics"]["task_counts"].get("executing")
    ]


def wait_for(
    client: Any, futures: list[Any], keys: Iterable[Any], progress: Callable[[int, int], None]
) -> None:
    """Wait until the futures have ended, or raise if one fails or stalled workers hold them up.

    `keys` are those of all the tasks behind the futures.
    """
    own, checked = set(map(str, keys)), monotonic()
    stalled_since: dict[str, float] = {}
    for future in futures:
        while not future.done():
            with suppress(TimeoutError):
                future.exception(timeout=_CHECK_SECONDS)
            if (now := monotonic()) < checked + _CHECK_SECONDS:
                continue
            client.gather([failed for failed in futures if failed.status == "error"])  # raises
            progress(sum(one.done() for one in futures), len(futures))
            (workers, stalled), checked = stalled_workers(client), now
            stalled_since = {address: stalled_since.get(address, now) for address in stalled}
            if stuck := [a for a, since in stalled_since.items() if now - since > PATIENCE_SECONDS]:
                held = client.processing(stuck)
                blocking = [a for a in stuck if own.intersection(map(str, held.get(a, ())))]
                if len(stuck) == len(workers):
                    raise _cannot_go_on(ALL_PAUSED)
                if blocking:
                    raise _cannot_go_on(f"Dask has paused {blocking[0]}, near its memory limit")


def _cannot_go_on(cause: str) -> RunError:
    return RunError(f"{cause}; restart the workers with a higher limit, or lower --memory")

"""Finds the workers that Dask has paused and that will not go on by themselves."""

from typing import Any

from recbench.common.errors import RunError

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

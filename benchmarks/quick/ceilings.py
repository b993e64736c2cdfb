"""What this machine can do at best, and how near to that the block stages and ALS run."""

import numpy as np

from recbench.models.factor.mf import MF
from recbench.models.ssvd.ssvd import SSVD
from recbench.solvers.als import ALS
from recbench.solvers.problem import starting_factors

from ..cases import LASTFM, MOVIELENS, SMALL, WORKERS, fastest, fresh_context, split, timed
from ..tracked import _Figures, measured
from .stages import STAGES

_SIDE = 256 if SMALL else 2048
_COPIED_BYTES = 2**20 if SMALL else 2**28  # far more than the processor's cache

FIGURES = [
    *("float32 GFLOP/s", "float64 GFLOP/s", "memory GB/s"),
    *(
        f"{s}: share of {what}"
        for s in STAGES
        for what in ("memory rate", "time in codec and files")
    ),
    *(f"dense ALS, rank {rank}: share of GEMM rate" for rank in (10, 100)),
    "sparse ALS, rank 20: share of GEMM rate",
]


def machine():
    """With a thread per worker."""
    figures = {}
    with fresh_context() as context:
        everywhere = context.engine.map_here
        for dtype in ("float32", "float64"):
            square = [np.ones((_SIDE, _SIDE), dtype)] * WORKERS
            seconds = fastest(lambda square=square: everywhere(lambda a: a @ a.copy(), square))
            figures[f"{dtype} GFLOP/s"] = WORKERS * 2 * _SIDE**3 / seconds / 1e9
        pairs = [np.ones((2, _COPIED_BYTES), np.uint8) for _ in range(WORKERS)]
        seconds = fastest(lambda: everywhere(lambda pair: np.copyto(*pair), pairs))
        figures["memory GB/s"] = WORKERS * 2 * _COPIED_BYTES / seconds / 1e9
    return figures


def shares():
    figures = machine()
    for name, stage in STAGES.items():
        with fresh_context() as context:
            seconds, store = timed(stage(split(LASTFM)[0], context.workspace))
            moved, alone = _traffic(name, store, context)
            figures[f"{name}: share of memory rate"] = (
                moved / seconds / 1e9 / figures["memory GB/s"]
            )
            figures[f"{name}: share of time in codec and files"] = alone / seconds
    for rank in (10, 100):
        seconds, problem = _als_step(SSVD(rank=rank, reg=0.0), LASTFM)
        rate = 4 * problem.n_cells * rank / seconds / 1e9
        figures[f"dense ALS, rank {rank}: share of GEMM rate"] = rate / figures["float32 GFLOP/s"]
    seconds, problem = _als_step(MF(rank=20), MOVIELENS)
    rate = (2 * problem.n_cells * 20 * 21 + sum(problem.shape) * 20**3 / 3) / seconds / 1e9
    figures["sparse ALS, rank 20: share of GEMM rate"] = rate / figures["float64 GFLOP/s"]
    return figures


def _traffic(stage, written, context):
    """A stage's uncompressed bytes in and out, and the time of those reads and writes alone."""
    stores = {role: store for role, (store, _) in context.workspace.usage.stores.items()}
    reads = []
    if stage == "distance":
        reads = [(stores["item-similarity"], position) for position in written.sizes]
    if stage == "smoothing":
        for store in (stores["item-similarity"], stores["item-distance"]):
            reads += [(store, sorted(position)) for position in np.argwhere(store.present).tolist()]

    def read(job):
        job[0].chunks.tile(*job[1])

    def rewrite(position):
        block = written.chunks.block(*position)
        return timed(lambda: written.chunks.write(position, block))[0]

    reading = timed(lambda: context.engine.map_here(read, reads))[0]
    writing = sum(context.engine.map_here(rewrite, written.sizes)) / WORKERS
    cells = sum(np.prod(store.layout.block_shape) for store, _ in reads)
    return 4 * (cells + len(written.sizes) * np.prod(written.layout.block_shape)), reading + writing


def _als_step(model, data):
    with fresh_context() as context:
        problem = model.prepare(split(data)[0], context).problem
        steps = ALS().steps(problem, *starting_factors(problem, model.rank, 0), 0)
        next(steps)
        return fastest(lambda: next(steps)), problem


class Ceilings(_Figures):
    params = (FIGURES,)
    setup_cache = measured(shares)

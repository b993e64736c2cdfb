"""The three block stages, each with the stores before it already built."""

from functools import partial

import numpy as np

from recbench.models.ssvd.smoothed import distances, neighborhood
from recbench.models.ssvd.smoothing import build_smoothed
from recbench.neighbors.rule import item_rule, user_rule
from recbench.neighbors.similarity import build_similarity

from ..cases import BLOCK, LASTFM, Case, in_turns, on_fresh_cache, split
from ..tracked import _Figures, measured


def cosine_stage(train, workspace):
    return lambda: build_similarity("item", item_rule(train), workspace).store


def distance_stage(train, workspace):
    similarity = build_similarity("item", item_rule(train), workspace)
    return lambda: distances("item", train, similarity, workspace)


def smoothing_stage(train, workspace):
    users = neighborhood("user", train, user_rule(train), 1.0, 0.33, workspace)
    items = neighborhood("item", train, item_rule(train), 1.0, 2.6, workspace)
    cells = train.rows.user, train.rows.item, train.rows.value
    return lambda: build_smoothed(cells, None, users, items, 1e-6, workspace)


STAGES = {"cosine": cosine_stage, "distance": distance_stage, "smoothing": smoothing_stage}


class Stage(Case):
    params = (list(STAGES),)
    param_names = ("stage",)

    def setup(self, stage):
        self.open(LASTFM, BLOCK)
        self.build = STAGES[stage](self.train, self.context.workspace)

    def time_build(self, *params):
        self.build()

    def peakmem_build(self, *params):
        self.build()

    def track_blocks_skipped(self, *params):
        store = self.build()
        return int(np.prod(store.layout.grid)) - len(store.sizes)

    def track_tasks(self, *params):
        before = self.context.engine.tasks_run
        self.build()
        return self.context.engine.tasks_run - before

    def track_bytes_stored(self, *params):
        return sum(self.build().sizes.values())

    track_blocks_skipped.unit = "blocks"
    track_tasks.unit = "tasks"
    track_bytes_stored.unit = "bytes"


def two_workers():
    """Each stage with two threads, and how much faster that is than one."""
    figures = {}
    for name, stage in STAGES.items():

        def work(context, stage=stage):
            return stage(split(LASTFM)[0], context.workspace)

        found = in_turns({n: partial(on_fresh_cache, work, workers=n) for n in (1, 2)}, rounds=2)
        (one, _), (two, _) = found.values()
        figures |= {f"{name} seconds": two, f"{name} speed-up": one / two}
    return figures


class TwoWorkers(_Figures):
    params = ([f"{stage} {what}" for stage in STAGES for what in ("seconds", "speed-up")],)
    setup_cache = measured(two_workers)

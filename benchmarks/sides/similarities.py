"""The cosines and distances of Last.fm's items: by recbench, or in memory."""

from threadpoolctl import threadpool_limits

from recbench.models.ssvd.smoothed import neighborhood
from recbench.neighbors.rule import item_rule

from ..cases import LASTFM, WORKERS, fresh_context, split
from . import in_memory
from .side import given, measure

(job, _), (train, _) = given(), split(LASTFM)


def ours():
    with fresh_context() as context:
        neighborhood("item", train, item_rule(train), 1.0, 2.6, context.workspace)
    return ()


def theirs():
    with threadpool_limits(WORKERS):
        in_memory.cosine_and_distance(train)
    return ()


measure(ours if job["ours"] else theirs, job["repeats"])

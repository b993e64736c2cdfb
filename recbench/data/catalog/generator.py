"""Listening data with the shape of Last.fm (HetRec 2011), at any size.

Users live in circles that share a taste and hold most of their friends. Items belong to styles
within genres, which set their sound, their level and their tags. A log play count is

    5.4 + user's level + item's level + user's taste · item's sound + noise,

so friends say something about a user, and tags about an item, before either has a rating.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

_FRIENDS_PER_USER = 13.44
_UNTAGGED_SHARE = 0.312
_GENRES = np.array(
    [
        *("rock", "pop", "jazz", "metal", "folk", "electronic"),
        *("hip-hop", "classical", "punk", "soul", "ambient", "country"),
    ],
    dtype=object,
)
_CIRCLE_USERS, _STYLE_ITEMS, _STYLE_TAGS, _MOODS, _TASTES = 40, 60, 30, 60, 4
# Two items of one genre always share a tag. Moods cross genres, and this share of the tag rows
# brings the pairs that share one to 7.6% of items². Neither depends on the size.
_MOOD_SHARE = 0.14


def generate(n_users: int, n_items: int, seed: int) -> dict[str, pd.DataFrame]:
    """The tables, under the `[data]` keys that they fill. Ids count from 1."""
    rng = np.random.default_rng(seed)
    latent = _Latent.draw(rng, n_users, n_items)
    user, item = _listening(rng, latent)
    level = 5.4 + latent.user_level[user] + latent.item_level[item] + rng.normal(0, 0.5, len(user))
    for taste, sound in zip(latent.taste.T, latent.sound.T, strict=True):
        level += taste[user] * sound[item]
    plays = np.exp(level).round().clip(1).astype(np.int64)
    first, second = _friends(rng, latent)
    tagger, tagged, tag = _tagging(rng, latent, user, item)
    item_ids, tag_ids = np.arange(1, n_items + 1), np.flatnonzero(np.bincount(tag))
    tag_names = list(map(_tag_name, tag_ids.tolist()))
    item_names = [f"{genre.title()} Act {n}" for n, genre in enumerate(_GENRES[latent.genre], 1)]
    return {
        "ratings": pd.DataFrame({"userID": user + 1, "artistID": item + 1, "weight": plays}),
        "user_links": pd.DataFrame({"userID": first + 1, "friendID": second + 1}),
        "item_tags": pd.DataFrame({"userID": tagger + 1, "artistID": tagged + 1, "tagID": tag + 1}),
        "item_names": pd.DataFrame({"id": item_ids, "name": item_names}),
        "tag_names": pd.DataFrame({"tagID": tag_ids + 1, "tagValue": tag_names}),
    }


@dataclass(frozen=True)
class _Latent:
    """The hidden variables from which the tables are drawn."""

    circle: np.ndarray  # by user
    user_level: np.ndarray
    taste: np.ndarray
    favourite_genres: np.ndarray  # by circle, three each
    style: np.ndarray  # by item
    obscurity: np.ndarray  # 0 for the best-known item, up to 1
    item_level: np.ndarray
    sound: np.ndarray

    @property
    def genre(self) -> np.ndarray:
        return self.style % len(_GENRES)

    @classmethod
    def draw(cls, rng: np.random.Generator, n_users: int, n_items: int) -> Self:
        n_genres = len(_GENRES)
        n_circles = max(min(6, n_users // 2), n_users // _CIRCLE_USERS)
        n_styles = n_genres * max(1, round(n_items / (n_genres * _STYLE_ITEMS)))
        circle = rng.permutation(n_users) % n_circles
        fame = rng.permutation(n_items)
        style = fame % n_styles
        # Column 0 is the level, and the others are the taste or the sound.
        of_circle = rng.normal(0, [0.6] + [0.5] * _TASTES, (n_circles, 1 + _TASTES))
        of_genre = rng.normal(0, [0.25] + [0.45] * _TASTES, (n_genres, 1 + _TASTES))
        of_style = rng.normal(0, 0.15, (n_styles, 1 + _TASTES))
        users = of_circle[circle] + rng.normal(0, [0.9] + [0.2] * _TASTES, (n_users, 1 + _TASTES))
        items = of_genre[style % n_genres] + of_style[style]
        items += rng.normal(0, 0.1, items.shape)
        liking = of_circle[:, 1:] @ of_genre[:, 1:].T + rng.gumbel(0, 0.5, (n_circles, n_genres))
        favourites = np.argsort(-liking[:, : min(n_genres, n_items)], axis=1)[:, :3]
        obscurity = fame / n_items
        return cls(
            circle,
            users[:, 0],
            users[:, 1:],
            favourites,
            style,
            obscurity,
            items[:, 0],
            items[:, 1:],
        )


def _listening(rng: np.random.Generator, latent: _Latent) -> tuple[np.ndarray, np.ndarray]:
    """Distinct (user, item) pairs in order, with every user and every item among them."""
    n_users, n_items = len(latent.circle), len(latent.style)
    most = min(50, max(1, n_items // 6))
    # As on Last.fm, nearly everyone lists the most allowed.
    quota = np.where(rng.random(n_users) < 0.035, rng.integers(1, most + 1, n_users), most)
    pairs = np.sort(rng.permutation(n_items) % n_users * n_items + np.arange(n_items))
    fame = (latent.obscurity + max(0.004, most / n_items / 2)) ** -1.7
    by_genre = _WeightedSampler(latent.genre, fame)
    while (short := (quota - np.bincount(pairs // n_items, minlength=n_users)).clip(0)).any():
        user = np.repeat(np.arange(n_users), short)
        choice = rng.integers(latent.favourite_genres.shape[1], size=len(user))
        favourite = latent.favourite_genres[latent.circle[user], choice]
        anything = rng.integers(min(len(_GENRES), n_items), size=len(user))
        item = by_genre.draw(rng, np.where(rng.random(len(user)) < 0.6, favourite, anything))
        pairs = _merged(pairs, user * n_items + item)
    return np.divmod(pairs, n_items)


def _friends(rng: np.random.Generator, latent: _Latent) -> tuple[np.ndarray, np.ndarray]:
    """Mutual links, both ways and in order; most stay within a circle."""
    n = len(latent.circle)
    wanted = max(1, round(n * min(_FRIENDS_PER_USER, n / 10) / 2))
    sociable = rng.lognormal(0, 0.9, n)
    circles, everyone = (
        _WeightedSampler(latent.circle, sociable),
        _WeightedSampler(np.zeros(n, int), sociable),
    )
    links = np.empty(0, np.int64)
    while short := wanted - len(links):
        first = everyone.draw(rng, np.zeros(short, int))
        near, far = (
            circles.draw(rng, latent.circle[first]),
            everyone.draw(rng, np.zeros(short, int)),
        )
        second = np.where(rng.random(short) < 0.93, near, far)
        drawn = np.minimum(first, second) * n + np.maximum(first, second)
        links = _merged(links, drawn[first != second])
    return np.divmod(_merged(links, links % n * n + links // n), n)


def _tagging(
    rng: np.random.Generator, latent: _Latent, user: np.ndarray, item: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(user, item, tag) rows. Tags are numbered genres first, then moods, then styles' own."""
    n_users, n_items = len(latent.circle), len(latent.style)
    overlooked = np.argsort(latent.obscurity + rng.normal(0, 0.5, n_items))
    owners = np.sort(overlooked[: n_items - round(_UNTAGGED_SHARE * n_items)])
    more = rng.poisson(4.5 * (latent.obscurity[owners] + 0.01) ** -0.7)
    tagged = np.concatenate([owners, owners, np.repeat(owners, more)])
    kind = rng.random(len(tagged))
    kind[: 2 * len(owners)] = 1  # a genre tag from two people, so that one outlasts most splits
    mood = len(_GENRES) + (_MOODS * rng.random(len(tagged)) ** 2).astype(int)
    shared = len(_GENRES) + _MOODS
    own = shared + (_STYLE_TAGS * rng.random(len(kind)) ** 3).astype(int)
    word = np.select([kind < _MOOD_SHARE, kind < 0.9], [mood, own], latent.genre[tagged])
    listener = user[_WeightedSampler(item, np.ones(len(item))).draw(rng, tagged)]
    tagger = np.where(rng.random(len(word)) < 0.4, listener, rng.integers(n_users, size=len(word)))
    # An item has few words to choose from, so a row fits in one number, which sorts fast.
    shape = n_users, n_items, shared + _STYLE_TAGS
    rows = np.sort(np.ravel_multi_index((tagger, tagged, word), shape))
    tagger, tagged, word = np.unravel_index(rows[np.diff(rows, prepend=-1) > 0], shape)
    return tagger, tagged, word + (word >= shared) * latent.style[tagged] * _STYLE_TAGS


def _tag_name(tag: int) -> str:
    if tag < len(_GENRES):
        return _GENRES[tag]
    if tag < len(_GENRES) + _MOODS:
        return f"mood {tag - len(_GENRES) + 1}"
    style, word = divmod(tag - len(_GENRES) - _MOODS, _STYLE_TAGS)
    return f"{_GENRES[style % len(_GENRES)]} style {style // len(_GENRES) + 1}.{word + 1}"


class _WeightedSampler:
    """Draws members of given groups in proportion to their weights."""

    def __init__(self, group: np.ndarray, weight: np.ndarray) -> None:
        self._members = np.argsort(group, kind="stable")
        self._edges = np.concatenate([[0], np.cumsum(weight[self._members])])
        self._starts = np.concatenate([[0], np.cumsum(np.bincount(group))])

    def draw(self, rng: np.random.Generator, groups: np.ndarray) -> np.ndarray:
        start, end = self._starts[groups], self._starts[groups + 1]
        at = np.searchsorted(self._edges, rng.uniform(self._edges[start], self._edges[end])) - 1
        return self._members[at.clip(start, end - 1)]


def _merged(ascending: np.ndarray, more: np.ndarray) -> np.ndarray:
    # A stable sort joins two ascending runs in one pass.
    merged = np.sort(np.concatenate([ascending, np.sort(more)]), kind="stable")
    return merged[np.diff(merged, prepend=-1) > 0]

"""The steps of a model that has `iterate`."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import replace
from functools import cache
from math import isfinite
from typing import Any

from recbench.common.errors import InputError
from recbench.evaluation.cold_users import SideDataWatch
from recbench.models.model import Context, Model
from recbench.predictors.predictor import Predictor
from recbench.saved.records import Status


class ModelSteps:
    """A snapshot is the predictor so far. See `loop.Steps` for the methods."""

    def __init__(self, model: Model, watch: SideDataWatch, context: Context) -> None:
        self.measures: dict[str, float] = {}
        self._model, self._watch = model, watch
        self._context = replace(context, state={}, logged={})
        self._iterator: Iterator[Callable[[], Predictor]] | None = None
        self._latest: Callable[[], Predictor] | None = None

    def take(self) -> float | None:
        if self._iterator is None:
            self._iterator = iter(self._model.iterate(self._watch.train, self._context))
        for latest in self._iterator:
            if not callable(latest):
                raise TypeError(
                    "`iterate` must yield a function that returns the predictor so far, as in "
                    f"`yield lambda: predictor`, and not a {type(latest).__name__}"
                )
            self._latest = cache(latest)
            return 1.0
        self.snapshot()  # making the last predictor is a part of the fit's time
        return None

    def review(self, step: int, done: float | None) -> Status | None:
        if done is not None:
            self.measures = dict(self._context.logged)
            self._context.logged.clear()
        return None if isfinite(self.measures.get("loss", 0.0)) else "diverged"

    def snapshot(self, keep: bool = False) -> Predictor:
        if self._latest is None:
            raise InputError(f"{type(self._model).__name__}.iterate ended before its first step")
        # A plug-in's predictor may hold the very weights that its next step changes.
        return deepcopy(self._latest()) if keep and not self._model.is_built_in else self._latest()

    def predictor(self, snapshot: Predictor) -> Predictor:
        return self._watch.mark(snapshot)

    def state(self) -> dict[str, Any] | None:
        if not self._context.state:
            return None
        # With the predictor, since the step just taken may have been the last.
        latest = {"predictor": self.snapshot(), "measures": self.measures}
        return {"own": self._context.state, "side data": self._watch.side_data, **latest}

    def resume(self, state: dict[str, Any]) -> None:
        self._context.state.update(state["own"])
        for role, kind in (name.split("_") for name in state["side data"]):
            getattr(getattr(self._watch.train, f"{role}s"), kind)  # so that it counts as read again
        self._latest, self.measures = lambda: state["predictor"], state["measures"]

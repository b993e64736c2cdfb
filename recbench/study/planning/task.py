"""A run on a split, as data that any process can turn into fits."""

import io
import pickle
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import cloudpickle

from recbench import registry
from recbench.blocks.memory import MemoryPlan
from recbench.common.hashing import digest
from recbench.data.dataset import Dataset, Rows, Split
from recbench.data.splits.kinds import SplitKind
from recbench.data.training import Training, training_of
from recbench.evaluation.spec import EvaluateSpec
from recbench.study.file.plugins import Plugin
from recbench.study.planning.keys import Fit
from recbench.study.planning.resources import Resources
from recbench.study.planning.run_plan import RunPlan


@dataclass(frozen=True, eq=False)
class Task:
    """It holds no engine, closure or open store, and can be pickled."""

    fits: tuple[Fit, ...]  # one for each solver and model seed; they share the tuning
    dataset: Dataset
    split_kind: SplitKind
    evaluate: EvaluateSpec
    study_seed: int
    scoring_key: str
    resources: Resources
    memory_plan: MemoryPlan
    plugins: tuple[Plugin, ...] = ()

    @property
    def run(self) -> RunPlan:
        return self.fits[0].plan

    @property
    def split(self) -> Split:
        return self.fits[0].split

    @property
    def seed(self) -> int:
        """The same for every model and solver on a split, wherever they stand in the study."""
        return int(digest(self.study_seed, self.split.name)[:7], 16)

    def seed_of(self, fit: Fit) -> int:
        """What the model and its solver draw from. Tuning and the order of ties keep `seed`."""
        if fit.model_seed is None:
            return self.seed
        return int(digest(self.seed, fit.model_seed)[:7], 16)

    @cached_property
    def train(self) -> Training:
        return training_of(self.dataset, self.split)

    @cached_property
    def test(self) -> Rows:
        return self.dataset.rows.take(self.split.test)

    @cached_property
    def validation(self) -> Rows | None:
        rows = self.split.validation
        return None if rows is None else self.dataset.rows.take(rows)

    def __reduce__(self) -> tuple[Any, ...]:
        return PackedTask.unpack, (PackedTask.of(self),)


@dataclass(frozen=True)
class PackedTask:
    """A task on its way. Plug-in files must run before their classes are unpickled."""

    plugins: tuple[Plugin, ...]
    content: bytes

    @classmethod
    def of(cls, task: Task, common: Sequence[object] = ()) -> Self:
        """Objects in `common` are left out, and `unpack` must be given them in the same order."""
        own = [name for name in task.evaluate.metrics if not registry.metrics.is_built_in(name)]
        metrics = {name: registry.metrics.get(name) for name in own}
        places = {id(value): place for place, value in enumerate(common)}

        # The classes of a notebook have no file, and cloudpickle sends them whole.
        class Pickler(cloudpickle.Pickler):
            def persistent_id(self, value: object) -> int | None:
                return places.get(id(value))

        file = io.BytesIO()
        Pickler(file).dump(({f.name: getattr(task, f.name) for f in fields(task)}, metrics))
        return cls(task.plugins, file.getvalue())

    def unpack(self, common: Sequence[object] = ()) -> Task:
        for plugin in self.plugins:
            if not plugin.is_loaded:
                plugin.run()

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, place: int) -> object:
                return common[place]

        content, metrics = Unpickler(io.BytesIO(self.content)).load()
        for name, metric in metrics.items():
            registry.metrics.register(name)(metric)
        return Task(**content)

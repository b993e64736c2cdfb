"""Opens a saved model: runs the plug-ins that the user names, and refits one too large to keep."""

import json
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recbench.common.compiled import load_kernels
from recbench.common.errors import InputError, RunError
from recbench.predictors.predictor import Predictor
from recbench.saved.json_files import with_infinities
from recbench.saved.predictor_classes import plugin_needed
from recbench.serving.model import FittedModel
from recbench.serving.recipe import Recipe
from recbench.serving.storage import read_model

if TYPE_CHECKING:
    from recbench.registry import Registry
    from recbench.study.listener import Listener


def load_model(
    run_dir: str | Path,
    *,
    plugins: Sequence[str | Path] | str | Path = (),
    cache: str | Path | None = None,
    memory: str | int | None = None,
    listener: "Listener | None" = None,
) -> FittedModel:
    """Open a saved model.

    Parameters
    ----------
    run_dir
        A fit's folder, `OUT/runs/<run>`, the folder of a `refit`, or a file that `save` wrote.
    plugins
        Files or modules to run first, for a model that needs a plug-in's code.
    cache, memory, listener
        As in `run`, for a model that was too large to save and is therefore fitted again.

    Returns
    -------
    FittedModel
        It recommends, predicts and finds similar items.
    """
    model = read_model(Path(run_dir).expanduser(), load_plugins(plugins))
    if isinstance(model.predictor, Recipe):
        model.recipe = model.predictor
        model.predictor = _refit(model, model.recipe, cache, memory, listener)
    return model


def load_plugins(plugins: Sequence[str | Path] | str | Path) -> list[str]:
    """Run each plug-in's file or import its module, and return the modules' names."""
    return [*map(_loaded, [plugins] if isinstance(plugins, str | Path) else plugins)]


def _loaded(plugin: str | Path) -> str:
    from recbench.study.file.plugins import Plugin

    if (
        isinstance(plugin, Path)
        or not plugin.replace(".", "_").isidentifier()
        or plugin.endswith(".py")
    ):
        file = Plugin.read(Path(plugin))
        file.run()
        return file.module
    try:
        return import_module(plugin).__name__
    except ImportError as error:
        raise InputError(f"the plug-in {plugin} cannot be imported: {error}") from None


def _refit(
    saved: FittedModel,
    recipe: Recipe,
    cache: str | Path | None,
    memory: str | int | None,
    listener: "Listener | None",
) -> Predictor:
    # Opening any other model does without these, which take a second to import.
    from recbench import registry
    from recbench.blocks.memory import MemoryPlan
    from recbench.models.model import Context
    from recbench.study.file.spec import Stop
    from recbench.study.listener import Listener
    from recbench.study.planning.estimate import check_refit
    from recbench.study.planning.resources import Resources
    from recbench.study.training.trainer import SolverPlan, Trainer

    model = _built(registry.models, saved.name, recipe.params, recipe.modules[0])
    # Release 0.2.0 also kept a recipe for models that are fitted by steps.
    plan = SolverPlan(stop=Stop(max_steps=recipe.steps, tolerance=0) if recipe.steps else Stop())
    if recipe.solver:
        solver = _built(registry.solvers, recipe.solver, recipe.solver_params, recipe.modules[1])
        plan = SolverPlan(recipe.solver, solver, plan.stop)
    resources, sizes = Resources.of(cache=cache, memory=memory), MemoryPlan(*recipe.memory_plan)
    if memory is not None or resources.memory < sizes.budget:
        sizes = replace(sizes, budget=resources.memory, workers=resources.workers)
    saved.plan = sizes
    check_refit(saved.name, model, recipe.train, sizes)
    load_kernels()  # a store's time to build is kept, and counts in later studies
    listener = listener or Listener()
    listener.say(f"{saved.name} was too large to save, so it is fitted again or found in the cache")
    with replace(resources, workers=min(resources.workers, sizes.workers)).workspace(
        sizes
    ) as space:
        context = Context(saved.seed, space.engine, space, progress=listener.working)
        predictor = Trainer(model, recipe.train, context).fit(plan).predictor
    if predictor is None:
        raise RunError(f"{saved.name} diverged when it was fitted again")
    return predictor


def _built(kinds: "Registry", name: str, settings: str, module: str) -> Any:
    is_replaced = not module.startswith("recbench.") and kinds.is_built_in(name)
    if is_replaced or not kinds.is_at_hand(name):
        raise plugin_needed(f"the {kinds.kind} {name!r}", module)
    cls = kinds.get(name)
    values = getattr(cls, "earlier_values", {}) | with_infinities(json.loads(settings))
    return cls.parse(values, f"the saved {name}")

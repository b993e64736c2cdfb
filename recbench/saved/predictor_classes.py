"""Finds the class of a saved predictor or network. A saved file never runs a plug-in's code."""

import pkgutil
import sys
from collections.abc import Collection, Iterator
from importlib import import_module
from itertools import chain
from typing import Any

from recbench import predictors, registry
from recbench.common.errors import InputError
from recbench.common.parameters import Parameters
from recbench.common.user_code import PLUGIN_FILES
from recbench.predictors.predictor import Predictor, is_built_in

PLUGIN_PREFIX = (
    "recbench_plugin_"  # of the package that holds a plug-in and the files that it imports
)


def predictor_class(name: str, plugin: str | None, named: Collection[str] = ()) -> Any:
    """`plugin` is the module that the file records, and `named` are those that the user gave."""
    if plugin is None:
        return _built_in(name)
    # A plug-in's package is named after its path, which may have changed since.
    inner = plugin.partition(".")[2] if plugin.startswith(PLUGIN_PREFIX) else plugin
    homes = [module.partition(".")[0] for module in (*named, plugin)]
    modules = [*named, plugin]
    for home in reversed(homes):
        if inner in getattr(sys.modules.get(home), PLUGIN_FILES, ()):
            # The plug-in may import this file only inside a method, so not yet.
            modules.insert(0, import_module(f"{home}.{inner}").__name__)
    # Running a plug-in again leaves its old classes behind, so the last of each module counts.
    loaded = {kind.__module__: kind for kind in _called(name, Predictor, Parameters)}
    for module in (*modules, *(m for m in loaded if m.partition(".")[0] in homes)):
        if module in loaded:
            return loaded[module]
    raise plugin_needed(f"the class {name}", plugin)


def plugin_needed(what: str, module: str) -> InputError:
    source = module
    if module.startswith(PLUGIN_PREFIX):
        source = module.partition(".")[0].removeprefix(PLUGIN_PREFIX).rpartition("_")[0] + ".py"
    return InputError(
        f"this model needs {what} from the plug-in {source!r}, and recbench runs no code that you "
        "have not named; give its file or module with --plugin, or as load_model's `plugins`"
    )


def _built_in(name: str) -> Any:
    for model in registry.models.names():
        location = registry.models.location(model) or ""
        if location.startswith("recbench.models.networks.") and location.endswith(f":{name}"):
            return registry.models.get(model)
    modules = pkgutil.iter_modules(predictors.__path__, f"{predictors.__name__}.")
    while not (found := list(filter(is_built_in, _called(name, Predictor)))):
        if (module := next(modules, None)) is None:
            raise KeyError(name)
        import_module(module.name)
    return found[0]


def _called(name: str, *bases: type) -> Iterator[type]:
    kind: type
    for kind in chain.from_iterable(base.__subclasses__() for base in bases):
        if kind.__name__ == name:
            yield kind
        yield from _called(name, kind)

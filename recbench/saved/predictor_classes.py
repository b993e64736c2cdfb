"""Finds the class of a saved predictor. A saved file never makes a plug-in's code run."""

import pkgutil
from collections.abc import Collection, Iterator
from importlib import import_module

from recbench import predictors
from recbench.common.errors import InputError
from recbench.predictors.predictor import Predictor, is_built_in

PLUGIN_PREFIX = "recbench_plugin_"  # of the module names that plug-in files get


def predictor_class(name: str, plugin: str | None, named: Collection[str] = ()) -> type[Predictor]:
    """`plugin` is the module that the file records, and `named` are those that the user gave."""
    if plugin is None:
        return _built_in(name)
    # Running a plug-in again leaves its old classes behind, so the last of each module counts.
    loaded = {kind.__module__: kind for kind in _called(name) if not is_built_in(kind)}
    for module in (*named, plugin):
        if module in loaded:
            return loaded[module]
    raise plugin_needed(f"the predictor {name}", plugin)


def plugin_needed(what: str, module: str) -> InputError:
    source = module
    if module.startswith(PLUGIN_PREFIX):
        source = module.removeprefix(PLUGIN_PREFIX).rpartition("_")[0] + ".py"
    return InputError(
        f"this model needs {what} from the plug-in {source!r}, and recbench runs no code that you "
        "have not named; give its file or module with --plugin, or as load_model's `plugins`"
    )


def _built_in(name: str) -> type[Predictor]:
    modules = pkgutil.iter_modules(predictors.__path__, f"{predictors.__name__}.")
    while not (found := list(filter(is_built_in, _called(name)))):
        if (module := next(modules, None)) is None:
            raise KeyError(name)
        import_module(module.name)
    return found[0]


def _called(name: str, base: type[Predictor] = Predictor) -> Iterator[type[Predictor]]:
    for kind in base.__subclasses__():
        if kind.__name__ == name:
            yield kind
        yield from _called(name, kind)

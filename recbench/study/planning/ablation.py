"""An ablation is its parent, with the values that tuning chose, but for what it names itself."""

from recbench.models.model import Model
from recbench.study.file.spec import RunSpec, overlaid
from recbench.study.planning.run_plan import RunPlan, accepts
from recbench.study.planning.space import Space, parse_space, with_alternatives


def with_parents_settings(run: RunSpec, parent: RunSpec, cls: type[Model]) -> RunSpec:
    """`cls` is the ablation's model, which need not be the parent's."""
    named = with_alternatives([*run.params, *parse_space(cls, run.tune, run.params, run.where)])
    params = {k: v for k, v in parent.params.items() if k not in named and accepts(cls, k, v)}
    settings: dict[str, object] = {"params": params | run.params}
    if run.model == parent.model:
        settings["solvers"] = run.solvers or parent.solvers
        settings["stop"] = overlaid(parent.stop, run.stop)
    return run.model_copy(update=settings)


def spaces_under(parent: RunPlan, run: RunSpec, model: Model, own: Space) -> tuple[Space, Space]:
    """What the ablation searches, and what it takes from its parent's choice."""
    free = set(type(model).model_fields) - with_alternatives([*run.params, *own])
    searched, inherited = (
        {name: values for name, values in space.items() if name in free}
        for space in (parent.space, parent.inherited)
    )
    if run.retune:  # the model adds its own grid again
        return {n: v for n, v in searched.items() if n not in parent.own_grid} | own, inherited
    if parent.own_grid and (fallback := parent.model.fallback()):
        for name, value in fallback[1].items():
            if name not in own and getattr(model, name, None) == getattr(parent.model, name):
                searched.setdefault(name, [value, getattr(model, name)])
    return own, inherited | searched

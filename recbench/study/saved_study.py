"""Plans again the study that made an output folder, to refit one of its runs or to audit it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from recbench import __version__, registry
from recbench.common.errors import InputError
from recbench.saved.json_files import with_infinities
from recbench.saved.results import read_manifest
from recbench.study.file.portable import Table, as_table, with_moved_files, with_paths
from recbench.study.file.source import Study, find_study, open_study
from recbench.study.file.spec import StudySpec
from recbench.study.listener import Listener
from recbench.study.planning.resources import Resources
from recbench.study.planning.study_plan import StudyPlan, plan_study

_OF_THE_DATA = ("data", "split", "evaluate", "seed", "block_size")


class SavedStudy:
    """No plug-in is run, except those of a `given` study, which stands in for what is not saved."""

    def __init__(self, folder: Path, resources: Resources, given: Any = None) -> None:
        self.manifest, content = read_manifest(folder)
        self.keys: dict[str, str] = content.get("keys", {})
        self._resources, self._extensions = resources, content.get("extensions", {})
        # An earlier release did not say where its paths start.
        self._base = folder.resolve() if "rerun" in content else Path.cwd()
        self.table: Table = with_infinities(content.get("rerun", self.manifest.study))
        self.plugins = [self._base / path for path in self.table.get("plugins", [])]
        self._given: Table = {}
        if given is not None:
            found = open_study(given)
            is_joint = not isinstance(found, Study)
            study = find_study(found, folder.resolve().name if is_joint else None)
            self._given = with_paths(as_table(study.spec), lambda p: _from(study.base, p))

    @property
    def advice(self) -> str:
        """For when the study cannot be planned."""
        if any(self.lacks(entries, name) for entries, name in self.data_names()):
            return "Name the study's plug-in with --plugin"
        return "Name the data's folder with --data, or the original study with --study"

    def data_names(self) -> list[tuple[registry.Registry, str]]:
        """The named data set and the kind of split, which a plug-in may have added."""
        data, split = self.table.get("data", {}), self.table.get("split", {})
        named = (registry.datasets, data.get("name")), (registry.splits, split.get("kind"))
        return [(entries, name) for entries, name in named if name]

    def lineage(self, label: str) -> list[Table]:
        """The run with this label, and those of which it is an ablation."""
        runs = self._given.get("runs") or self.table.get("runs", [])
        by_label = {run.get("label") or run.get("model"): run for run in runs}
        if label not in by_label:
            raise InputError(f"the study has no run labelled {label!r}")
        line = [by_label.pop(label)]
        while parent := by_label.pop(line[-1].get("ablation_of"), None):
            line.append(parent)
        return line

    def lacks(self, entries: registry.Registry, name: str) -> bool:
        """Whether the plug-in that gave the study this name is yet to be run."""
        is_replaced = name in self._extensions.get(entries.kind, ())
        return name not in entries or (is_replaced and entries.is_built_in(name))

    def plan(self, runs: Sequence[Table], listener: Listener) -> StudyPlan:
        """With these runs alone, on data that is checked to be the same as before."""
        table = {key: value for key, value in self.table.items() if key in _OF_THE_DATA}
        table = with_moved_files(table | {"runs": runs}, self._base, self._resources.data)
        for key in ("data", "split", "evaluate"):
            table[key] = table.get(key, {}) | self._given.get(key, {})
        evaluate = table["evaluate"]
        evaluate["metrics"] = [
            m for m in evaluate.get("metrics", []) if not self.lacks(registry.metrics, m)
        ]
        evaluate |= {"reference": None, "ranking_reference": None}
        study = Study(StudySpec.parse(table, "the study"), self.manifest.name, "study", self._base)
        planned = plan_study(study, self._resources, (), listener)
        if planned.dataset.digest != self.manifest.data.hash:
            release = self.manifest.versions.get("recbench", __version__)
            doubt = f", unless release {release} hashed it otherwise" * (release != __version__)
            raise InputError(
                f"{planned.dataset.name} is not the data that the study ran on{doubt}: its hash "
                f"is {planned.dataset.digest}, not {self.manifest.data.hash}"
            )
        return planned


def _from(base: Path, path: str) -> str:
    return str(base / Path(path).expanduser())

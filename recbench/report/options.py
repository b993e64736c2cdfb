"""What a study asked of its report, read back from the manifest."""

from recbench.saved.records import Manifest
from recbench.study.file.report_spec import ReportSpec


def report_options(manifest: Manifest) -> ReportSpec:
    return ReportSpec.parse(manifest.study.get("report", {}), "[report]")


def raw_labels(manifest: Manifest) -> dict[str, str]:
    """The LaTeX of each label that has opted in to it."""
    runs = manifest.study.get("runs", [])
    return {run.get("label") or run["model"]: run["latex"] for run in runs if run.get("latex")}


def study_labels(manifest: Manifest) -> list[str]:
    return [run.get("label") or run["model"] for run in manifest.study.get("runs", [])]

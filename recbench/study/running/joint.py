"""Runs a study of several data sets, one in memory at a time."""

import shlex
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from pathlib import Path

import pandas as pd

from recbench.common.errors import InputError
from recbench.saved.joint import (
    INDEX_FILE,
    JointManifest,
    joint_frame,
    part_folder,
    set_aside_single,
    write_joint_index,
)
from recbench.saved.output import Output
from recbench.saved.results import MANIFEST_FILE, RUNS_FILE, runs_frame
from recbench.study.file.joint import about
from recbench.study.file.source import JointStudy
from recbench.study.listener import Listener
from recbench.study.planning.resources import Resources
from recbench.study.planning.runs import plan_runs
from recbench.study.planning.study_plan import check_fit_count, check_labels, count_fits, plan_study
from recbench.study.running.meter import MemoryMeter
from recbench.study.running.runner import fits_to_come, run_study
from recbench.study.running.study_copy import StudyCopy
from recbench.study.running.versions import merged_versions

_NO_LABEL = [""]  # as `only`, it chooses no fit


def joint_fits_to_come(
    joint: JointStudy,
    resources: Resources,
    only: Sequence[str],
    out: Path,
    fresh: bool,
    listener: Listener,
) -> pd.DataFrame:
    """Checks every data set: first without reading any, and then each with its data."""
    runs = {}
    for name, study in joint.parts.items():
        with about(name):
            runs[name] = plan_runs(study.spec, study.base)
            _ = study.split_kind
    if all(runs.values()):  # else the data decides the labels
        check_labels(only, [run for own in runs.values() for run in own])
    counts = {name: count_fits(own, 1) for name, own in runs.items()}
    check_fit_count(sum(counts.values()))
    frames = {}
    for name, study in joint.parts.items():
        with about(name):
            listener.say(f"Data set {name}")
            planned = plan_study(study, resources, only, listener, is_part=bool(runs[name]))
            frames[name] = fits_to_come(planned, part_folder(out, name), fresh, listener)
            counts[name] = count_fits(planned.runs, len(planned.splits))
            del planned
        check_fit_count(sum(counts.values()))
    return joint_frame(frames)


def run_joint(
    joint: JointStudy,
    chosen: Collection[str],
    resources: Resources,
    only: Sequence[str],
    output: Output,
    fresh: bool,
    meter: MemoryMeter,
    listener: Listener,
    report_paths: Callable[[Path], list[str]],
) -> pd.DataFrame:
    """Fit each `chosen` data set into its own folder, and write the index. The report is left.

    The others that have results are planned too, so that no fit of theirs which was made under
    other settings stands in a joint table.
    """
    frames, versions = {}, dict[str, str]()
    folders = {name: part_folder(output.path, name) for name in joint.parts}
    names = [n for n in joint.parts if n in chosen or (folders[n] / MANIFEST_FILE).exists()]
    with ExitStack() as stack:
        parts = {name: stack.enter_context(Output(folders[name])) for name in names}
        output.check_free([INDEX_FILE, MANIFEST_FILE, RUNS_FILE, *report_paths(output.path)])
        for part in parts.values():
            part.check_free([MANIFEST_FILE, RUNS_FILE, *report_paths(part.path)])
        copy = StudyCopy(joint, output)
        if place := set_aside_single(output):
            listener.say(f"The results of another study that were here have been moved to {place}")
        # Until the last data set is done, its results and the first's may be of different studies.
        output.change({INDEX_FILE: None, RUNS_FILE: None})
        for number, name in enumerate(names, 1):
            listener.say(f"Data set {number} of {len(parts)}: {name}")
            meter.next_study()
            labels = only if name in chosen else _NO_LABEL
            with about(name):
                try:
                    planned = plan_study(joint.parts[name], resources, labels, listener, True)
                except InputError as error:
                    if name in chosen:
                        raise
                    listener.say(f"{name} is left out of the joint tables: {error}")
                    continue
                fits = run_study(planned, parts[name], fresh, meter, listener)
                del planned
            frames[name] = runs_frame(fits)
            versions |= merged_versions(fit.versions for fit in fits)
            output.set_aside += [f"{name}/{path}" for path in parts[name].set_aside]
    flags = [f"--dataset={name}" for name in frames] * (len(frames) < len(joint.parts))
    command = shlex.join(["recbench", "run", joint.argument, *flags, *resources.flags])
    runs = joint_frame(frames)
    manifest = JointManifest(name=joint.name, command=command, datasets=[*frames])
    write_joint_index(output, manifest, runs, **copy.write(versions))
    return runs

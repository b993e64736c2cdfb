"""What a reader must know besides the numbers."""

from recbench.report.machines import machine_of, timed_on
from recbench.report.prose.words import sentence
from recbench.saved.results import Results


def study_notes(results: Results) -> list[str]:
    """The fits' notes, each once per label, then what holds for the whole study."""
    splits_by_note: dict[tuple[str, str], dict[str, None]] = {}
    solvers_by_note: dict[tuple[str, str], dict[str, None]] = {}
    solvers_by_label: dict[str, set[str]] = {}
    for fit in results.fits:
        solvers_by_label.setdefault(fit.label, set()).add(fit.solver)
        for note in fit.notes:
            splits_by_note.setdefault((fit.label, note), {})[fit.split] = None
            solvers_by_note.setdefault((fit.label, note), {})[fit.solver] = None

    notes = []
    for (label, note), splits in splits_by_note.items():
        solvers = solvers_by_note[label, note]
        where = [*solvers] if len(solvers) < len(solvers_by_label[label]) else []
        where += splits if len(splits) < len(results.manifest.splits) else []
        notes.append(f"{label} ({', '.join(where)}): {note}" if where else f"{label}: {note}")
    notes += results.manifest.skipped
    if len(machines := list(dict.fromkeys(map(machine_of, results.fits)))) > 1:
        notes.append(sentence("fits ran on different machines", timed_on(machines)))
    return notes

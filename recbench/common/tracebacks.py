"""Shows where a plug-in has failed, without recbench's own frames."""

import sysconfig
from pathlib import Path
from traceback import StackSummary, TracebackException

AFFECTS_RESULTS = False

_OURS = Path(__file__).parents[1]


def own_traceback(error: BaseException) -> str:
    """As Python would print it, causes included. Empty if it has no frame outside recbench."""
    whole, has_frames = TracebackException.from_exception(error), False
    part: TracebackException | None = whole
    while part:
        part.stack = _own_frames(part.stack)
        has_frames |= bool(part.stack)
        part = part.__cause__ or part.__context__
    return "".join(whole.format()) if has_frames else ""


def _own_frames(stack: StackSummary) -> StackSummary:
    """The standard library's go too, since recbench calls plug-ins through it."""
    frames = [frame for frame in stack if not Path(frame.filename).is_relative_to(_OURS)]
    return StackSummary.from_list([f for f in frames if not _is_standard(f.filename)])


def _is_standard(file: str) -> bool:
    is_inside = Path(file).is_relative_to(sysconfig.get_path("stdlib"))
    return file.startswith("<frozen") or (is_inside and "-packages" not in file)

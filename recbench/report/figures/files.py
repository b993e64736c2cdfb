"""Figures as files. One that has not changed is not drawn again."""

from collections.abc import Callable, Iterable

from recbench.report.figures import painter
from recbench.report.figures.style import Picture

Saved = Callable[[str], bytes | None]  # a file by its path, if it is as it was written


def begin_drawing(pictures: Iterable[Picture], folder: str, saved: Saved) -> list[Picture]:
    """Hands each to the drawing process, if there is one, as soon as it is known."""
    known = []
    for picture in pictures:
        known.append(picture)
        if not _saved_files(picture, folder, saved):
            painter.begin(picture)
    return known


def picture_files(pictures: Iterable[Picture], folder: str, saved: Saved) -> dict[str, bytes]:
    found = {picture: _saved_files(picture, folder, saved) for picture in pictures}
    changed = [picture for picture, files in found.items() if not files]
    found |= zip(changed, painter.finish(changed), strict=True)
    return {
        path: content
        for picture, files in found.items()
        for path, content in zip(_paths(picture, folder), files, strict=True)
    }


def _paths(picture: Picture, folder: str) -> tuple[str, str]:
    return f"{folder}/{picture.name}.png", f"{folder}/{picture.name}.pdf"


def _saved_files(picture: Picture, folder: str, saved: Saved) -> tuple[bytes, ...]:
    png, pdf = map(saved, _paths(picture, folder))
    return (png, pdf) if png and pdf and picture.checksum.encode() in png else ()

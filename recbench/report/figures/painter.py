"""Draws figures in a second process, which loads Matplotlib while a command starts.

This module is also that process's program. It reads pickled pictures until its input ends.
"""

import gc
import os
import pickle
import signal
import subprocess
import sys
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from recbench.report.figures.style import Picture

_WORTH_LOADING = 3  # figures, which take as long to draw as Matplotlib does to load


class _Painter:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
        )
        self._thread = ThreadPoolExecutor(1)
        self.loaded = self.submit(None)

    def submit(self, picture: "Picture | None") -> Future[Any]:
        return self._thread.submit(self._exchange, picture)

    def close(self) -> None:
        self._process.terminate()
        self._thread.shutdown(cancel_futures=True)
        with suppress(OSError):
            self._process.communicate()

    def _exchange(self, picture: "Picture | None") -> Any:
        """None once the process is lost. A fault in a figure shows when it is drawn here."""
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump(picture, self._process.stdin)
            self._process.stdin.flush()
            return pickle.load(self._process.stdout)
        except Exception:
            self._process.terminate()
            return None


_painter: _Painter | None = None
_begun: dict[str, Future[Any]] = {}  # by the picture's checksum


@contextmanager
def drawing_process(is_wanted: bool = True) -> Iterator[None]:
    """Enter it before the memory meter, so that no fit's peak counts the process."""
    global _painter
    if is_wanted and "matplotlib" not in sys.modules:
        _painter = _Painter()
    try:
        yield
    finally:
        if _painter:
            _painter.close()
        _painter = None
        _begun.clear()


def wait_until_idle() -> None:
    """From then on the process sleeps until it gets a picture, so it slows no fit."""
    if _painter:
        _painter.loaded.result()


def begin(picture: "Picture") -> None:
    if _painter and picture.checksum not in _begun:
        _begun[picture.checksum] = _painter.submit(picture)


def finish(pictures: Sequence["Picture"]) -> list[tuple[bytes, bytes]]:
    """Each one's PNG and PDF. If many still wait, this process draws some of them."""
    futures = [_begun.pop(picture.checksum, None) for picture in pictures]
    waiting = sum(not future.done() for future in futures if future)
    helps = waiting > _WORTH_LOADING or "matplotlib" in sys.modules
    drawn_here = [
        _draw_here(picture) if not future or (helps and future.cancel()) else None
        for picture, future in zip(pictures, futures, strict=True)
    ]
    return [
        files or _received(future) or _draw_here(picture)
        for picture, future, files in zip(pictures, futures, drawn_here, strict=True)
    ]


def _draw_here(picture: "Picture") -> tuple[bytes, bytes]:
    from recbench.report.figures.render import render

    return render(picture)


def _received(future: Future[Any] | None) -> tuple[bytes, bytes] | None:
    files, messages = (future and future.result()) or (None, ())
    for message in messages:
        warnings.warn(message, stacklevel=1)
    return files


def _serve() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that its font's file is removed
    gc.disable()
    from matplotlib.figure import Figure

    from recbench.report.figures.render import render
    from recbench.report.figures.style import Picture

    # The first figure loads the fonts and the writers of PNG and PDF.
    sample = Picture("", "", 0.5, Figure.subplots, "")
    while True:
        with warnings.catch_warnings(record=True) as caught:
            files = render(pickle.load(sys.stdin.buffer) or sample)
        gc.freeze()  # or Python would search all this for garbage when it ends
        pickle.dump((files, [warning.message for warning in caught]), sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    with suppress(EOFError):
        _serve()

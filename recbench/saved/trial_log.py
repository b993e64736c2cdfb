"""Every validation fit that an output folder has seen, so that none is made twice."""

import json
from functools import cached_property
from typing import Any

from recbench.saved.json_files import checksum
from recbench.saved.output import TRIAL_LOG, Output

_CHECK_DIGITS = 16


class TrialLog:
    """A line per trial, appended as it ends. A line that is cut or altered is passed over."""

    def __init__(self, output: Output) -> None:
        self._output = output

    def get(self, key: str) -> dict[str, Any] | None:
        """The trial that an earlier run made under this key, if any."""
        return self._earlier.get(key)

    def add(self, key: str, trial: dict[str, Any]) -> None:
        content = json.dumps([key, trial]).encode()
        # The newline comes first, to end whatever a failed append left.
        self._output.log_trial(b"\n%s %s" % (_check(content), content))

    @cached_property
    def _earlier(self) -> dict[str, dict[str, Any]]:
        try:
            lines = (self._output.path / TRIAL_LOG).read_bytes().splitlines()
        except OSError:
            return {}
        parts = (line.partition(b" ") for line in lines)
        return dict(json.loads(content) for check, _, content in parts if check == _check(content))


def _check(content: bytes) -> bytes:
    return checksum(content)[:_CHECK_DIGITS].encode()

"""What a check has found."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass
class Findings:
    """The result of `recbench.check`. Printing it gives what the command prints.

    Attributes
    ----------
    problems : list of str
        Each file or score that is not as it should be.
    unchecked : list of str
        What could not be checked, and why.
    settings : list of str
        Between two folders, the settings that differ. They alone do not fail the check.
    verdict : str
        The outcome, with how much was checked.
    """

    problems: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    settings: list[str] = field(default_factory=list)
    verdict: str = ""
    counts: Counter[str] = field(default_factory=Counter)  # of what was checked, by kind

    @property
    def passed(self) -> bool:
        """Whether there is no problem."""
        return not self.problems

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return "\n".join(self.lines())

    def lines(self) -> list[str]:
        return [
            *self.problems,
            *(f"Other setting: {line}" for line in self.settings),
            *(f"Not checked: {line}" for line in self.unchecked),
            self.verdict,
        ]

    def add(self, part: "Findings", prefix: str = "") -> None:
        self.problems += [prefix + line for line in part.problems]
        self.unchecked += [prefix + line for line in part.unchecked]
        self.counts += part.counts

    def recomputed(self, differences: Iterable[str], other_release: str) -> None:
        """Differences from what this code computes. They prove nothing about another release's."""
        found = list(differences)
        if found and other_release:
            more = f", and {len(found) - 1} more such" * (len(found) > 1)
            self.unchecked.append(
                f"what {other_release} may have made otherwise than this one: {found[0]}{more}"
            )
        else:
            self.problems += found


def listed(names: Iterable[str], most: int = 4) -> str:
    names = list(dict.fromkeys(names))
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)

"""The errors that reach users as one message."""

from collections.abc import Iterable
from difflib import get_close_matches

AFFECTS_RESULTS = False


class InputError(ValueError):
    """Bad input. The message names the cause and the fix; the command exits with status 2."""


class RunError(RuntimeError):
    """The run could not go on for a reason outside its input; the command exits with status 1."""


class NonFinitePredictions(ArithmeticError):
    """A predictor gave NaN or infinity where a score was needed."""


def unknown_name(what: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one suggested."""
    choices = sorted(set(known))
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = get_close_matches(name.casefold(), by_folded, n=1)
    if nearest:
        return InputError(f"unknown {what} {name!r}; did you mean {by_folded[nearest[0]]!r}?")
    if not choices:
        return InputError(f"unknown {what} {name!r}; there are none to choose from")
    listed = ", ".join(choices[:20]) + (", ..." if len(choices) > 20 else "")
    return InputError(f"unknown {what} {name!r}; choose from {listed}")


def needs_library(module: str) -> str:
    """The end of a sentence about a model whose library is not installed."""
    extra = "torch" if module == "torch" else "peers"
    return f'needs {module}, which is not installed (the extra `{extra}`: pip install ".[{extra}]")'

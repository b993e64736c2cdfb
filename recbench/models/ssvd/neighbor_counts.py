"""How many neighbours each user and each item keeps, where the data's size decides."""

from math import prod
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

# Past either size, work on all pairs takes minutes and gigabytes, and grows with the square.
_MOST_CELLS = 250_000_000
_LONGEST_SIDE = 50_000


def _checked(value: Any) -> Any:
    is_count = isinstance(value, int) and not isinstance(value, bool) and value >= 0
    if not (is_count or (isinstance(value, str) and value in ("auto", "all"))):
        raise ValueError(f'give a whole number from 0 up, "all" or "auto", not {value!r:.80}')
    return value


NeighborCount = Annotated[int | Literal["auto", "all"], BeforeValidator(_checked)]


def neighbor_count(
    setting: NeighborCount, shape: tuple[int, int], if_large: int, if_small: int | None = None
) -> int | None:
    """None stands for all."""
    if setting == "auto":
        return if_large if prod(shape) > _MOST_CELLS or max(shape) > _LONGEST_SIDE else if_small
    return None if setting == "all" else setting

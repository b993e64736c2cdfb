"""Read-only arrays, so that one fit cannot change the data of the next."""

import copy
from dataclasses import dataclass, fields
from typing import Any, TypeVar

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy import sparse

T = TypeVar("T")


def read_only(value: T) -> T:
    """A new array or CSR matrix on the same memory, which refuses writes. Else `value` itself."""
    if isinstance(value, np.ndarray):
        # Unlike a plain view, this one cannot be made writeable again.
        return as_strided(value, writeable=False)  # type: ignore[return-value]
    if not isinstance(value, sparse.csr_array):
        return value
    if value.has_canonical_format:
        matrix = copy.copy(value)
    else:  # SciPy would sort it in place when it is read
        matrix = value.copy()
        matrix.sum_duplicates()
    matrix.data, matrix.indices, matrix.indptr = map(
        read_only, (matrix.data, matrix.indices, matrix.indptr)
    )
    return matrix


@dataclass(frozen=True, eq=False)
class ReadOnly:
    """A dataclass whose arrays refuse writes, also after `replace` and after pickling."""

    def __post_init__(self) -> None:
        given = {field.name: getattr(self, field.name) for field in fields(self)}
        views = {id(value): read_only(value) for value in given.values()}
        for name, value in given.items():  # fields that were one array stay one
            object.__setattr__(self, name, views[id(value)])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

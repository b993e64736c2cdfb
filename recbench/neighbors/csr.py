"""Sparse matrices in the form that kernels take: CSR, with float32 values and int32 indices."""

from typing import Any

import numpy as np
from scipy import sparse

from recbench.common.compiled import reads
from recbench.common.errors import InputError

CSR = reads("int32"), reads("int32"), reads("float32")  # the types of `arrays_of`


def as_csr(matrix: Any) -> sparse.csr_array:
    """The matrix in that form. It shares the arrays that need no conversion."""
    matrix = sparse.csr_array(matrix)
    check_entries(matrix.nnz)
    starts, columns, values = arrays_of(matrix)
    return sparse.csr_array((values, columns, starts), shape=matrix.shape)


def arrays_of(matrix: sparse.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where each row starts, and the column and the value of each entry."""
    return (
        np.ascontiguousarray(matrix.indptr, np.int32),
        np.ascontiguousarray(matrix.indices, np.int32),
        np.ascontiguousarray(matrix.data, np.float32),
    )


def check_entries(entries: int) -> None:
    if entries >= 2**31:
        raise InputError(
            f"a sparse matrix of {entries:,} entries is past the limit of 2³¹; keep fewer"
        )

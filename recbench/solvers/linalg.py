"""Algebra on tall factors through their rank × rank Gram matrices."""

import numpy as np

from recbench.blocks.engine import Engine

Pair = tuple[np.ndarray, np.ndarray]  # for the users and for the items

_NEGLIGIBLE = 1e-13  # an eigenvalue of a float64 Gram matrix this far under the largest is noise
_INDEPENDENT = 1e-6  # with every eigenvalue above this share, rounding costs at most 1e-10
_SHORTEST = 1e-100  # column whose squares do not underflow
_CELLS_PER_PIECE = 100_000
_ROWS_PER_PIECE = 2000  # with fewer, adding up wide Gram matrices costs more than making them


def _pieces(tall: np.ndarray) -> list[slice]:
    """Equal ranges of rows; a power of two of them, so that they share out evenly."""
    count = 1 << min(tall.size // _CELLS_PER_PIECE, len(tall) // _ROWS_PER_PIECE).bit_length()
    return [slice(len(tall) * n // count, len(tall) * (n + 1) // count) for n in range(count)]


def gram(tall: np.ndarray, engine: Engine, weights: np.ndarray | None = None) -> np.ndarray:
    """tallᵀ·diag(weights)·tall in float64, with no full-size temporary."""

    def of_pieces(pieces: list[slice]) -> np.ndarray:
        total = np.zeros((tall.shape[1], tall.shape[1]))
        for piece in pieces:
            rows = tall[piece].astype(np.float64, copy=False)
            if weights is not None:
                rows = rows * np.sqrt(weights[piece, None])
            total += rows.T @ rows
        return total

    pieces = _pieces(tall)
    # The grouping is fixed, so that the sum's rounding does not depend on the number of workers.
    groups = [pieces[start::8] for start in range(min(8, len(pieces)))]
    return np.sum(engine.map_here(of_pieces, groups), axis=0)


def times(tall: np.ndarray, small: np.ndarray, engine: Engine) -> np.ndarray:
    product = np.empty((len(tall), small.shape[1]), np.result_type(tall, small))
    times_into(tall, small, product, engine)
    return product


def times_into(tall: np.ndarray, small: np.ndarray, out: np.ndarray, engine: Engine) -> None:
    """out = tall·small, in the precision of `out`, which may be `tall` itself.

    A vector stands for a diagonal matrix.
    """
    small = small.astype(out.dtype, copy=False)
    multiply = np.matmul if small.ndim == 2 else np.multiply

    def of_piece(piece: slice) -> None:
        multiply(tall[piece].astype(out.dtype, copy=False), small, out=out[piece])

    engine.map_here(of_piece, _pieces(tall))


def orthonormal(tall: np.ndarray, engine: Engine) -> np.ndarray:
    """Orthonormal columns whose span holds these. QR takes five times as long, on one thread."""
    products = gram(tall, engine)
    lengths = np.sqrt(np.diag(products))
    if np.all((lengths > _SHORTEST) & (lengths < np.inf)):
        squares, axes = np.linalg.eigh(products / lengths / lengths[:, None])
        if squares[0] > _INDEPENDENT * squares[-1]:
            return times(tall, axes / np.sqrt(squares) / lengths[:, None], engine)
    return np.linalg.qr(tall)[0]


def power(matrix: np.ndarray, exponent: float, negligible: float = _NEGLIGIBLE) -> np.ndarray:
    """A power of a positive semi-definite matrix. Negligible directions map to 0."""
    values, vectors = np.linalg.eigh(matrix)
    kept = values > negligible * max(values[-1], 0)
    return (vectors[:, kept] * values[kept] ** exponent) @ vectors[:, kept].T


def balancing(user_gram: np.ndarray, item_gram: np.ndarray) -> Pair:
    """Matrices by which to multiply P and Q so that P·Qᵀ stays and the penalty is least.

    The Gram matrices are weighted by the penalties. Alternating steps alone would take thousands
    of steps to find this balance when the penalty is small.
    """
    user_root, item_root = power(user_gram, 0.5), power(item_gram, 0.5)
    left, values, right = np.linalg.svd(user_root @ item_root)
    scale = np.zeros_like(values)
    kept = values > _NEGLIGIBLE * values[0]
    scale[kept] = values[kept] ** -0.5
    return item_root @ right.T * scale, user_root @ left * scale


def all_cells_curvature(factors: Pair, direction: Pair) -> np.ndarray:
    """The coefficients of t², t³ and t⁴ in ‖(P + t·dP)(Q + t·dQ)ᵀ‖², from rank × rank matrices."""
    grams = []
    for at, along in zip(factors, direction, strict=True):
        cross = at.T @ along
        grams.append((at.T @ at, cross + cross.T, along.T @ along))
    products = np.einsum("aij,bij->ab", *grams)
    return np.array([np.trace(products[::-1], offset) for offset in range(3)])

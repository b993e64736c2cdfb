"""One side's part of a Gibbs sampler for matrix factorisation with side data.

A user's (or an item's) vector x is its factors and then its offset, with the prior
x ~ N(centre + features·link, precision⁻¹). The centre, the link, the precision and the strength
with which each group of features is held back are all sampled too. A rating's noise has
the variance noise² / (its user's weight × its item's weight).
"""

import numpy as np
from scipy import sparse

from recbench.blocks.engine import Engine
from recbench.models.factor.link import Link
from recbench.models.factor.row_draws import draw_rows
from recbench.solvers.csr import CsrRows
from recbench.solvers.linalg import gram, power


class SideSampler:
    def __init__(
        self,
        size: int,
        rank: int,
        groups: list[sparse.csr_array],
        generator: np.random.Generator,
        start_scales: tuple[float, float] = (0.1, 0.1),  # of the factors and of the offset
        start_ridge: float = 1.0,
    ) -> None:
        self._generator = generator
        features = sparse.hstack([sparse.csr_array((size, 0)), *groups], "csr", np.float32)
        self._link = Link(features, rank + 1)
        self._group = np.repeat(np.arange(len(groups)), [group.shape[1] for group in groups])
        self._ridges = np.full(len(groups), start_ridge)
        self.vectors = self._normal((size, rank + 1)) * np.repeat(start_scales, [rank, 1])
        self.weights = np.ones(size)

    @property
    def factors(self) -> np.ndarray:
        return self.vectors[:, :-1]

    @property
    def offsets(self) -> np.ndarray:
        return self.vectors[:, -1]

    @property
    def state(self) -> list[np.ndarray]:
        """All that changes from one sample to the next."""
        link = self._link
        return [self.vectors, self.weights, self._ridges, link.coefficients, link.explained]

    @state.setter
    def state(self, arrays: list[np.ndarray]) -> None:
        link = self._link
        self.vectors, self.weights, self._ridges, link.coefficients, link.explained = arrays

    def sample(self, cells: CsrRows, other: "SideSampler", noise: float, engine: Engine) -> None:
        """Draw the vectors, given the other side's and the noise's standard deviation."""
        prior, weights = self._sample_prior(engine), (self.weights / noise**2, other.weights)
        normals = self._normal(self.vectors.shape)
        self.vectors = draw_rows(cells, other.vectors, weights, prior, normals, engine)

    def sample_weights(self, owners: np.ndarray, squares: np.ndarray, shape: float) -> None:
        """Draw them under a gamma prior of mean 1, from errors² that have the mean 1 / weight."""
        counts, sums = (np.bincount(owners, x, len(self.weights)) for x in (None, squares))
        self.weights = self._generator.gamma(shape + counts / 2, 1 / (shape + sums / 2))

    def _sample_prior(self, engine: Engine) -> tuple[np.ndarray, np.ndarray]:
        """Each row's prior mean, and the prior's precision."""
        size, width = self.vectors.shape
        link, ridges = self._link, self._ridges[self._group]
        unexplained = self.vectors - link.explained
        centre = unexplained.sum(axis=0) / (size + 1)
        scatter = gram(unexplained, engine) - (size + 1) * np.outer(centre, centre)
        scatter += np.eye(width) + gram(link.coefficients, engine, ridges)
        # Bartlett's form of a Wishart draw.
        freedom = width + size + len(ridges) - np.arange(width)
        root = np.tril(self._normal((width, width)), -1) + np.diag(
            self._generator.chisquare(freedom) ** 0.5
        )
        root = power(scatter, -0.5) @ root
        precision, spread = root @ root.T, np.linalg.inv(root)
        centre = centre + self._normal((width,)) @ spread / np.sqrt(size + 1)
        if len(ridges):
            # A draw from the posterior is the ridge solution for targets and a prior with noise.
            noisy = self.vectors - centre + self._normal((size, width)) @ spread
            pulls = np.sqrt(ridges)[:, None] * (self._normal((len(ridges), width)) @ spread)
            link.approach(noisy, pulls, ridges)
            whitened = link.coefficients @ root
            energy = np.bincount(self._group, np.einsum("ij,ij->i", whitened, whitened))
            counts = np.bincount(self._group) * width
            self._ridges = self._generator.gamma((1 + counts) / 2, 2 / (1 + energy))
        return centre + link.explained, precision

    def _normal(self, shape: tuple[int, ...]) -> np.ndarray:
        return self._generator.standard_normal(shape)

"""The Gaussian likelihood of rows with or without gaps, at any moments and at its maximum: the saturated model.

It leaves out the 2 pi of each known cell. A scatter is that of a 1 and then the variables.
"""

import math
from dataclasses import dataclass

import numpy as np

from dmgpy.mixed.model.identification import pair_counts
from dmgpy.mixed.observation.fiml import Patterns, expected_scatter, find_patterns, row_precision
from dmgpy.mixed.problem import Problem
from dmgpy.sampling.estimates import Unavailable

MOST_STEPS = 20_000
SINGULAR = 1e-9
"""Below this least eigenvalue of the correlations, the likelihood is taken to grow without limit."""


@dataclass(frozen=True)
class Maximum:
    loglik: float
    mean: np.ndarray
    covariance: np.ndarray


class Likelihood:
    """The Gaussian likelihood of some rows, which may have gaps, or else of a scatter."""

    def __init__(self, table: np.ndarray | None, scatter: np.ndarray | None = None) -> None:
        self.table = table
        self._patterns = None if table is None else find_patterns(table[~np.isnan(table).all(axis=1)])
        self._known = self._patterns.known if self._patterns else np.asarray(scatter)
        self.n, self.p = round(self._known[0, 0]), len(self._known) - 1
        self.work = self.p**3 / 150 + (len(self._patterns.rows) * (4 + self.p / 10) if self._patterns else 0)

    @classmethod
    def of(cls, problem: Problem) -> "Likelihood":
        """In the sample's standard units."""
        sample = problem.sample
        if sample.n_missing and sample.values is not None:
            return cls((sample.values - sample.mean) / sample.sd)
        scatter = np.pad((sample.n - 1) * sample.correlation, (1, 0))
        scatter[0, 0] = sample.n
        return cls(None, scatter)

    def part(self, columns: list[int]) -> "Likelihood":
        kept = [0, *(column + 1 for column in columns)]
        return Likelihood(None if self.table is None else self.table[:, columns], self._known[np.ix_(kept, kept)])

    def expect(self, means: np.ndarray, covariances: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """At each of some moments: the log-likelihood, less its constant, and the mean of the residuals y - mean and
        of their products, with the gaps filled in expectation."""
        scatters, entropy = self._known[None], np.zeros(len(means))
        if self._patterns and len(self._patterns.rows):
            scatters = np.empty((len(means), self.p + 1, self.p + 1))
            for k, (mean, covariance) in enumerate(zip(means, covariances, strict=True)):
                entropy[k] = expected_scatter(*self._patterns, mean.copy(), covariance.copy(), scatters[k])
        average = scatters[:, 0, 1:] / self.n
        shift = average - means
        products = scatters[:, 1:, 1:] / self.n - _outer(average) + _outer(shift)
        distance = np.einsum("dij,dij->d", np.linalg.inv(covariances), products)
        return entropy - self.n / 2 * (np.linalg.slogdet(covariances)[1] + distance), shift, products

    def maximize(
        self, start: tuple[np.ndarray, np.ndarray] | None = None, tolerance: float = 1e-5, singular: float = SINGULAR
    ) -> Maximum:
        """With gaps by EM from `start`, and else in closed form, unless the least eigenvalue is under `singular`."""
        if self._patterns and len(self._patterns.rows):
            mean, covariance = start or (np.zeros(self.p), np.eye(self.p))
            if top := _climb(self._patterns, mean, covariance, tolerance):
                return top
        else:
            mean = self._known[0, 1:] / self.n
            if not _is_singular(covariance := self._known[1:, 1:] / self.n - _outer(mean), singular):
                return Maximum(-self.n / 2 * (np.linalg.slogdet(covariance)[1] + self.p), mean, covariance)
        raise Unavailable("the saturated model has no maximum: there are too few rows, or some columns are collinear")

    def pair_counts(self) -> np.ndarray:
        """How many rows have both variables of each pair."""
        return np.full((self.p, self.p), self.n) if self.table is None else pair_counts(self.table)


def _outer(vectors: np.ndarray) -> np.ndarray:
    return vectors[..., :, None] * vectors[..., None, :]


def _expectation(patterns: Patterns, mean: np.ndarray, covariance: np.ndarray) -> tuple[float, np.ndarray]:
    """The log-likelihood of the known cells, less its 2 pi, and the expected mean scatter."""
    scatter, precision = np.zeros((2, *patterns.known.shape))
    entropy, n = expected_scatter(*patterns, mean, covariance, scatter), patterns.known[0, 0]
    log_determinant = row_precision(mean, covariance, precision)
    return float(entropy - (n * log_determinant + np.vdot(precision, scatter)) / 2), scatter / n


def _climb(patterns: Patterns, mean: np.ndarray, covariance: np.ndarray, tolerance: float) -> Maximum | None:
    """By EM (Dempster, Laird and Rubin, 1977) from these moments, until the gains still to come, as a geometric
    series, are under `tolerance`. None where there is no maximum.
    """
    value, gain, mean, covariance = -math.inf, math.inf, mean.copy(), covariance.copy()
    for _ in range(MOST_STEPS):
        height, scatter = _expectation(patterns, mean, covariance)
        if math.isnan(height):
            return None
        before, gain = gain, height - value
        if gain <= 0 or gain**2 < tolerance * (before - gain) < math.inf:
            return None if _is_singular(covariance) else Maximum(height, mean, covariance)
        value, mean = height, scatter[0, 1:]
        covariance = scatter[1:, 1:] - np.outer(mean, mean)
    return None


def _is_singular(covariance: np.ndarray, least: float = SINGULAR) -> bool:
    sd = np.sqrt(covariance.diagonal())
    return not (sd.all() and np.linalg.eigvalsh(covariance / sd / sd[:, None])[0] > least)

"""The Gaussian likelihood of continuous data, at any moments and at its maximum: the saturated model.

A row x is a 1 and then the variables, and has the log density -x' Q x / 2. So rows whose scatter is S = sum x x' have
the log-likelihood -tr(Q S) / 2.
"""

from dataclasses import dataclass

import numpy as np

from dmgpy.errors import Unavailable

SINGULAR = 1e-9
"""Below this least eigenvalue of the correlations, the likelihood is taken to grow without limit."""
NO_MAXIMUM = "the saturated model has no maximum: there are too few rows, or some columns are collinear"


@dataclass(frozen=True)
class Saturated:
    loglik: float
    mean: np.ndarray
    covariance: np.ndarray


def quadratic_forms(means: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """Q for each mean and covariance. Its corner holds the normalising constant, less the 2 pi of each variable."""
    p, sd = means.shape[1], np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))
    forms, scaled = np.empty((len(means), p + 1, p + 1)), correlations(covariances)
    inverse = np.linalg.inv(scaled) / sd[:, None] / sd[:, :, None]
    forms[:, 1:, 1:] = (inverse + inverse.mT) / 2
    forms[:, 1:, 0] = forms[:, 0, 1:] = -np.einsum("dij,dj->di", forms[:, 1:, 1:], means)
    log_determinants = np.linalg.slogdet(scaled)[1] + 2 * np.log(sd).sum(axis=1)
    forms[:, 0, 0] = log_determinants - np.einsum("di,di->d", forms[:, 1:, 0], means)
    return forms


def correlations(covariance: np.ndarray) -> np.ndarray:
    sd = np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1))
    return covariance / sd[..., None] / sd[..., None, :]


class Likelihood:
    """The likelihood of complete rows, from their scatter. It leaves out the 2 pi of each observed value.

    With weights, the scatter of the `n` rows is weighted, and so is their log-likelihood. `pair_counts` says how
    many rows have both variables of each pair, and `work` is a measure of one evaluation's.
    """

    def __init__(self, scatter: np.ndarray, n: int | None = None) -> None:
        self.scatter, self.n, self.p = scatter, n or round(scatter[0, 0]), len(scatter) - 1
        self.pair_counts = np.broadcast_to(self.n, (self.p, self.p))
        self.work = self.p**3 / 150

    @property
    def n_moments(self) -> int:
        """The means, variances and covariances that the data show."""
        return self.p + int(np.triu(self.pair_counts > 0).sum())

    def of_columns(self, columns: list[int]) -> "Likelihood":
        kept = [0, *(column + 1 for column in columns)]
        return Likelihood(self.scatter[np.ix_(kept, kept)], self.n)

    def logliks(self, means: np.ndarray, covariances: np.ndarray) -> np.ndarray:
        return -np.tensordot(quadratic_forms(means, covariances), self.scatter) / 2

    def expected_moments(self, mean: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows' mean and covariance, with the divisor n, in expectation under the given ones."""
        return moments_of(self.scatter)

    def saturate(
        self, start: tuple[np.ndarray, np.ndarray], tolerance: float = 1e-5, singular: float = SINGULAR
    ) -> Saturated:
        """The maximum, or Unavailable. A search goes from `start` until about `tolerance` is left to gain."""
        mean, covariance = moments_of(self.scatter)
        if self.n <= self.p or is_singular(covariance, singular):
            raise Unavailable(NO_MAXIMUM)
        return Saturated(-self.scatter[0, 0] / 2 * (np.linalg.slogdet(covariance)[1] + self.p), mean, covariance)

    def replicate_deviances(self, truth: tuple[np.ndarray, np.ndarray], rng: np.random.Generator) -> np.ndarray:
        """Draws of the deviance of new data like these, at the mean and covariance that generated them.

        For complete data its distribution is free of those: by Bartlett's decomposition, it is that of
        sum_i [c_i - n - n log(c_i / n)] + chi2(p (p + 1) / 2), with c_i ~ chi2(n - i) for i = 1..p.
        """
        n, p, size = self.n, self.p, int(np.clip(400_000 // self.p, 5000, 20_000))
        pivots = rng.chisquare(n - np.arange(1, p + 1), (size, p))
        return (pivots - n - n * np.log(pivots / n)).sum(axis=1) + rng.chisquare(p * (p + 1) / 2, size)


def moments_of(scatter: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean, and the covariance with the divisor n."""
    mean = scatter[0, 1:] / scatter[0, 0]
    return mean, scatter[1:, 1:] / scatter[0, 0] - np.outer(mean, mean)


def is_singular(covariance: np.ndarray, least: float = SINGULAR) -> bool:
    return not (covariance.diagonal().all() and np.linalg.eigvalsh(correlations(covariance))[0] > least)

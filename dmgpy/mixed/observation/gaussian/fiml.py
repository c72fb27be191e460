"""Full information maximum likelihood (FIML): the likelihood of continuous rows with missing values.

It is the likelihood of the expected scatter, given the observed values, plus the entropy of the missing ones. Its cost
depends on the missing-value patterns, and not on the rows.
"""

import math
from contextlib import suppress

import numpy as np

from dmgpy.compiled import kernel
from dmgpy.dense import cholesky, solve_lower, solve_upper
from dmgpy.errors import Unavailable
from dmgpy.mixed.kernels.conditional import factor_submatrix, whitened_mean
from dmgpy.mixed.observation.gaussian.likelihood import (
    NO_MAXIMUM,
    SINGULAR,
    Likelihood,
    Saturated,
    is_singular,
    moments_of,
)
from dmgpy.mixed.observation.patterns import pack
from dmgpy.mixed.observation.sample import pair_counts

MOST_EM_STEPS = 20_000


class FimlLikelihood(Likelihood):
    """From a table with NaN for each missing value. `scatter` has 0 in their places.

    A row is packed times the root of its weight. Its missing values' conditional mean is linear in it, and their
    conditional covariance counts by its weight.
    """

    def __init__(self, table: np.ndarray, weights: np.ndarray | None = None) -> None:
        self.table, self._weights, shown = table, weights, ~np.isnan(table).all(axis=1)
        rows = np.column_stack([np.ones(len(table)), table])[shown]
        self.packed = packed = pack(rows if weights is None else rows * np.sqrt(weights[shown, None]))
        if weights is not None:
            totals = np.add.reduceat(packed.rows[:, 0] ** 2, packed.patterns.first_row[:-1])
            self.packed = packed._replace(counts=totals)
        super().__init__(packed.complete_scatter + packed.rows.T @ packed.rows, len(rows))
        self.pair_counts = pair_counts(table)
        self.work += len(packed.rows) * (4 + self.p / 10)

    def of_columns(self, columns: list[int]) -> Likelihood:
        part = FimlLikelihood(self.table[:, columns], self._weights)
        return part if len(part.packed.rows) else Likelihood(part.scatter, part.n)

    def expect(self, mean: np.ndarray, covariance: np.ndarray) -> tuple[float, float, np.ndarray]:
        """The E step: the log-likelihood, the entropy and the expected scatter. NaN unless positive definite."""
        packed, scatter = self.packed, self.scatter.copy()
        mean, covariance = np.ascontiguousarray(mean), np.ascontiguousarray(covariance)
        return *_expect(*packed.patterns, packed.counts, packed.rows, mean, covariance, scatter), scatter

    def logliks(self, means: np.ndarray, covariances: np.ndarray) -> np.ndarray:
        return np.array([self.expect(*moments)[0] for moments in zip(means, covariances, strict=True)])

    def expected_moments(self, mean: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return moments_of(self.expect(mean, covariance)[2])

    def saturate(
        self, start: tuple[np.ndarray, np.ndarray], tolerance: float = 1e-5, singular: float = SINGULAR
    ) -> Saturated:
        """By EM (Dempster, Laird and Rubin, 1977), with the gains still to come taken as a geometric series. It nears
        a singular matrix too slowly for a small `singular` to tell."""
        (mean, covariance), previous, gain = start, -math.inf, math.inf
        for _ in range(MOST_EM_STEPS):
            loglik, _, scatter = self.expect(mean, covariance)
            if math.isnan(loglik):
                break
            earlier_gain, gain = gain, loglik - previous
            if gain <= 0 or gain**2 < tolerance * (earlier_gain - gain) < math.inf:
                if is_singular(covariance, max(singular, SINGULAR)):
                    break
                return Saturated(loglik, mean, covariance)
            previous, (mean, covariance) = loglik, moments_of(scatter)
        raise Unavailable(NO_MAXIMUM)

    def replicate_deviances(self, truth: tuple[np.ndarray, np.ndarray], rng: np.random.Generator) -> np.ndarray:
        """Missing values raise the deviance's mean by about p^2 (1 / m - 1 / n) / 6 standard deviations, if m rows
        have each pair. Where that is more than 0.02, tables with the same missing values are simulated."""
        n, p, counts = self.n, self.p, self.pair_counts
        if p**2 * (1 / counts[counts > 0].min() - 1 / n) / 6 <= 0.02:
            complete = super().replicate_deviances(truth, rng)
            if counts.all():
                return complete
            return rng.chisquare(self.n_moments, len(complete)) * complete.mean() / (p * (p + 3) / 2)
        missing, root = np.isnan(self.table), np.linalg.cholesky(truth[1])
        deviances, size = list[float](), int(np.clip(1e4 / self.work**0.5, 50, 400))
        for attempt in range(size):
            replicate = FimlLikelihood(
                np.where(missing, np.nan, truth[0] + rng.standard_normal(missing.shape) @ root.T)
            )
            with suppress(Unavailable):
                deviances.append(2 * (replicate.saturate(truth, 5e-3).loglik - replicate.expect(*truth)[0]))
            if attempt - len(deviances) >= size // 20:
                raise Unavailable("with so many missing values, the saturated model often has no maximum in new data")
        return np.array(deviances)


@kernel
def _expect(
    first_row: np.ndarray,
    first_column: np.ndarray,
    column: np.ndarray,
    counts: np.ndarray,
    rows: np.ndarray,
    mean: np.ndarray,
    covariance: np.ndarray,
    scatter: np.ndarray,
) -> tuple[float, float]:
    """Add the missing values' expected share to `scatter`, as `half` and its transpose."""
    size = len(scatter)
    form, chol, vector = np.empty((size, size)), np.empty((size, size)), np.empty(size)
    half, entropy = np.zeros((size, size)), 0.0
    if not quadratic_form(mean, covariance, form):
        return math.nan, math.nan
    for g in range(len(counts)):
        columns = column[first_column[g] : first_column[g + 1]]
        h = len(columns)
        if not factor_submatrix(form, columns, chol):
            return math.nan, math.nan
        for i in range(h):
            entropy += counts[g] * (0.5 - math.log(chol[i, i]))
            for j in range(h):
                vector[j] = 0.5 * counts[g] if i == j else 0.0
            solve_lower(chol, vector, h)
            solve_upper(chol, vector, h)
            for j in range(h):
                half[columns[i], columns[j]] += vector[j]
        for r in range(first_row[g], first_row[g + 1]):
            whitened_mean(form, columns, chol, rows[r], vector)
            solve_upper(chol, vector, h)
            for i in range(h):
                c, value = columns[i], vector[i]
                for j in range(size):
                    half[c, j] += value * rows[r, j]
                for j in range(h):
                    half[c, columns[j]] += 0.5 * value * vector[j]
    loglik = entropy
    for i in range(size):
        for j in range(size):
            scatter[i, j] += half[i, j] + half[j, i]
            loglik -= 0.5 * form[i, j] * scatter[i, j]
    return loglik, entropy


@kernel
def quadratic_form(mean: np.ndarray, covariance: np.ndarray, form: np.ndarray) -> bool:
    """One of `quadratic_forms`, for inner loops. False if `covariance` is not positive definite."""
    p, chol = len(mean), covariance.copy()
    if not cholesky(chol, p):
        return False
    form[0, 0] = 0.0
    for i in range(p):
        row, total = form[i + 1, 1:], 0.0
        for j in range(p):
            row[j] = 1.0 if i == j else 0.0
        solve_lower(chol, row, p)
        solve_upper(chol, row, p)
        for j in range(p):
            total -= row[j] * mean[j]
        form[0, i + 1] = form[i + 1, 0] = total
        form[0, 0] += 2.0 * math.log(chol[i, i]) - total * mean[i]
    return math.isfinite(form[0, 0])

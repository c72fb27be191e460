"""Each continuous row's score: the gradient of its log density, at one mean and covariance, times its weight.

With P the precision of a row's observed values, padded with zeros, and z = P (x - mean), the score is z in the mean and
(z z' - P) / 2 in the covariance. All is in the sample's standard units.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from dmgpy.errors import Unavailable
from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.jacobian import MomentJacobian
from dmgpy.mixed.model.moments import Moments
from dmgpy.mixed.observation.design import cluster_totals, small_sample_factor
from dmgpy.mixed.observation.patterns import find_patterns, pattern_order
from dmgpy.sampling.estimates import Estimate

MOST_INCOMPLETE_COLUMNS, MOST_CLUSTERED_COLUMNS = 60, 150
"""The saturated model's information has p^4 cells if values are missing, and each cluster's score has p^2."""
_CELLS_AT_ONCE, _LEAST_ROWS_AT_ONCE = 200_000, 64


class _Part(NamedTuple):
    """Some `rows` by position, their residuals and z, and each one's `pattern` among the `precisions`."""

    rows: np.ndarray
    residuals: np.ndarray
    z: np.ndarray
    pattern: np.ndarray
    precisions: np.ndarray


class RowScores:
    """Of a block's `values`, at a `mean` and `covariance` in standard units."""

    def __init__(
        self,
        values: np.ndarray,
        moments: Moments,
        clusters: np.ndarray | None,
        weights: np.ndarray,
        mean: np.ndarray,
        covariance: np.ndarray,
    ) -> None:
        self._values, self._moments, self._clusters, self._weights = values, moments, clusters, weights
        self._mean, self._covariance, self._p = mean, covariance, len(mean)
        self._pairs = np.triu_indices(self._p)

    def _parts(self, width: int) -> Iterator[_Part]:
        """A few rows at a time, the fewer the greater the `width` of what is made from each."""
        values, is_complete = self._values, self._moments.sufficient
        order = np.arange(len(values)) if is_complete else pattern_order(np.isnan(values))
        step = max(_LEAST_ROWS_AT_ONCE, _CELLS_AT_ONCE // width)
        if not is_complete:
            step = max(1, min(step, 10 * _CELLS_AT_ONCE // self._p**2))
        precision = np.linalg.inv(self._covariance)
        centre = self._moments.mean + self._moments.sd * self._mean
        for first in range(0, len(order), step):
            rows = order[first : first + step]
            residuals = (values[slice(first, first + step) if is_complete else rows] - centre) / self._moments.sd
            if is_complete or not (missing := np.isnan(residuals)).any():
                yield _Part(rows, residuals, residuals @ precision, np.zeros(1, dtype=int), precision[None])
                continue
            firsts = find_patterns(missing).first_row.astype(int)
            shown = ~missing[firsts[:-1], :, None] & ~missing[firsts[:-1], None]
            precisions = shown * np.linalg.inv(np.where(shown, self._covariance, np.eye(self._p)))
            pattern, residuals = np.repeat(np.arange(len(shown)), np.diff(firsts)), np.where(missing, 0.0, residuals)
            yield _Part(rows, residuals, np.einsum("rij,rj->ri", precisions[pattern], residuals), pattern, precisions)

    def along(self, block: Block, point: np.ndarray, moves: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Rows' positions, and their scores along each of some `moves` of the parameters from the `point` that implies
        these moments. With u, v and w as in `model.jacobian`, a parameter's is (u'z)(v'z + w) - u'P v."""
        equations, p, sd = block.equations, self._p, self._moments.sd[:, None]
        effects, covariance = equations.total_effects(point[None])[0], equations.covariance(point[None])[0]
        jacobian = MomentJacobian(block.graph.index, effects[:p], covariance[:p], equations.mean(point[None])[0])
        u, v = jacobian.of_parameters(block.table[k] for k in equations.columns)
        weights = (moves[:, equations.columns] * np.where(u == v, 0.5, 1.0)).T
        moving = weights.any(axis=1)
        left, right = jacobian.basis[:, u[moving]] / sd, jacobian.basis[:, v[moving]] / sd
        weights, slopes = weights[moving], jacobian.mean_slopes[v[moving]]
        for part in self._parts(max(p, *weights.shape)):
            scores = part.z @ right + slopes
            scores *= part.z @ left
            scores -= np.einsum("gik,ik->gk", part.precisions @ left, right)[part.pattern]
            yield part.rows, self._weights[part.rows, None] * (scores @ weights)

    def kurtosis(self, given: list[int]) -> Estimate:
        """Mardia's, of the other columns `given` some, as a multiple of a Gaussian's; with its error in Gaussian rows.

        With d a row's squared Mahalanobis distance and k its number of values, that is sum d^2 / sum k (k + 2), over
        the square of sum d / sum k.
        """
        is_shown, w = ~np.isnan(self._values), self._weights
        d, k = self._distances(), is_shown.sum(axis=1) - is_shown[:, given].sum(axis=1)
        if given:
            covariance = self._covariance[np.ix_(given, given)]
            values, moments = self._values[:, given], self._moments.of(given)
            d -= RowScores(values, moments, None, w, self._mean[given], covariance)._distances()
        if not (expected := w @ (k * (k + 2.0))):
            return Estimate(1.0)
        error = np.sqrt(8 * w**2 @ (k * (k + 2.0))) / expected
        return Estimate(float(w @ d**2 / expected / (w @ d / (w @ k)) ** 2), float(error))

    def _distances(self) -> np.ndarray:
        distances = np.empty(len(self._values))
        for part in self._parts(self._p):
            distances[part.rows] = np.einsum("ri,ri->r", part.z, part.residuals)
        return distances

    def saturated_trace(self) -> float:
        """tr(A^-1 B) at the saturated model's maximum, where A is its observed information and B the sum of its
        squared scores, by row or cluster. For Gaussian rows that is about the number of its parameters."""
        p, is_complete = self._p, self._moments.sufficient
        if is_complete and self._clusters is None:
            return float(self._weights**2 @ (self._distances() ** 2 + p)) / (2 * self._moments.total_weight)
        if p > (most := MOST_CLUSTERED_COLUMNS if is_complete else MOST_INCOMPLETE_COLUMNS):
            raise Unavailable(f"{p:,} columns are past the limit of {most} for such data")
        parts: Iterable[np.ndarray] = (scores for _, scores in self._of_moments())
        if self._clusters is not None:
            codes = np.unique(self._clusters, return_inverse=True)[1]
            parts = [self._totals(codes, np.ones(len(codes)), int(codes.max()) + 1)]
        if is_complete:
            (totals,) = parts
            root = np.linalg.cholesky(self._covariance)
            squares = np.sum((totals[:, :p] @ root) ** 2) + sum(
                np.sum((root.T @ self._matrices(part) @ root) ** 2) / 2
                for part in np.array_split(totals, 1 + totals.size // _CELLS_AT_ONCE)
            )
            trace = squares / self._moments.total_weight
        else:
            inverse = np.linalg.pinv(self._saturated_information(), rcond=1e-11, hermitian=True)
            trace = sum(np.sum(scores @ inverse * scores) for scores in parts)
        return float(trace) * small_sample_factor(self._clusters)

    def replicates(self, codes: np.ndarray, signs: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """`count` residual means and covariances, in the implied standard deviations, whose mean square is the
        residuals' sampling variance. Each sums the rows that have its number as their code, times their `signs`."""
        if self._p > MOST_CLUSTERED_COLUMNS:
            raise Unavailable(f"{self._p:,} columns are past the limit of {MOST_CLUSTERED_COLUMNS}")
        totals = self._totals(codes, signs, count) * np.sqrt(count * small_sample_factor(self._clusters))
        slopes = self._covariance / np.sqrt(self._covariance.diagonal())
        totals /= self._moments.total_weight
        return totals[:, : self._p] @ slopes, slopes.T @ self._matrices(totals) @ slopes

    def _of_moments(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Rows' positions, with z and then the upper triangle of z z' - P."""
        i, j = self._pairs
        for part in self._parts(len(i)):
            products = part.z[:, i] * part.z[:, j] - part.precisions[:, i, j][part.pattern]
            yield part.rows, self._weights[part.rows, None] * np.hstack([part.z, products])

    def _totals(self, codes: np.ndarray, signs: np.ndarray, count: int) -> np.ndarray:
        totals = np.zeros((count, self._p + len(self._pairs[0])))
        for rows, scores in self._of_moments():
            present, sums = cluster_totals(codes[rows], scores * signs[rows, None])
            totals[present] += sums
        return totals

    def _matrices(self, scores: np.ndarray) -> np.ndarray:
        (i, j), matrices = self._pairs, np.empty((len(scores), self._p, self._p))
        matrices[:, i, j] = matrices[:, j, i] = scores[:, self._p :]
        return matrices

    def _saturated_information(self) -> np.ndarray:
        """In the order of `_of_moments`. Between moves E and E* of the covariance a row has tr(E P E* (z z' - P / 2)),
        between E and the mean P E z, and within the mean P."""
        p, (a, b) = self._p, self._pairs
        sums = np.zeros((p * p, 1 + p + p * p))
        for part in self._parts(p * p // 10 + 1):
            ends = np.flatnonzero(np.diff(part.pattern)) + 1
            patterns = zip(
                np.split(part.z, ends), np.split(self._weights[part.rows], ends), part.precisions, strict=True
            )
            terms = [
                np.concatenate([[w.sum()], w @ z, (z.T * w @ z - w.sum() * precision / 2).ravel()])
                for z, w, precision in patterns
            ]
            sums += part.precisions.reshape(-1, p * p).T @ np.array(terms)
        of_mean, third = sums[:, 0].reshape(p, p), sums[:, 1 : p + 1].reshape(p, p, p)
        fourth, c, d = sums[:, p + 1 :].reshape(p, p, p, p), a[:, None], b[:, None]
        crossed = third[:, a, b] + third[:, b, a]
        of_covariance = fourth[b, c, a, d] + fourth[b, d, a, c] + fourth[a, c, b, d] + fourth[a, d, b, c]
        return np.block([[of_mean, crossed], [crossed.T, of_covariance]])
